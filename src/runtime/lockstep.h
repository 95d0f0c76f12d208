// Running samples side by side, so that all pause at the same point of a model.
#pragma once

#include <functional>

#include "runtime/runtime.h"

namespace onnxq {

/// Waits for every other run to call it as often. The last to arrive calls `action` first.
using Meet = std::function<void(const std::function<void()>& action)>;

/// Calls `run(0, meet)` ... `run(count - 1, meet)`, each on a thread of its own, of which no more
/// than the runtime's number work at a time. All must meet equally often.
void run_in_lockstep(const Runtime& runtime, size_t count,
                     const std::function<void(size_t, const Meet&)>& run);

}  // namespace onnxq

// The quantized model's speed over the float one's.
#pragma once

#include <array>

#include "onnxq/verification.h"
#include "runtime/session.h"

namespace onnxq {

/// Sets the speeds in `result`. `sessions` are the float `model`'s and the quantized one's.
void measure_speed(const Runtime& runtime, const Model& model,
                   const std::array<Session, 2>& sessions, const SampleSource& samples,
                   Verification& result);

}  // namespace onnxq

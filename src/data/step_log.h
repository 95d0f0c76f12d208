// The inputs of successive runs of a model, on disk, without what each repeats of the one before.
#pragma once

#include "data/reader.h"

namespace onnxq {

using StepRecorder = std::function<void(const Sample&)>;

/// The samples that `produce` passes to its recorder, whose tensors must be numeric. A cache that
/// grows, slides or is written in place takes room only for its new entries.
Reader log_steps(const std::function<void(const StepRecorder&)>& produce);

}  // namespace onnxq

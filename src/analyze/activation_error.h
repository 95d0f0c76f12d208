// Running a float and a quantized model side by side. No activation outlives its sample.
#pragma once

#include "analyze/pairs.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Fills the report's outputs and activations, and adds to what it lists as unmatched.
void compare_activations(const Runtime& runtime, const Counterparts& models,
                         std::span<const Pair> pairs, const SampleSource& samples,
                         DebugReport& report);

}  // namespace onnxq

// Running a float and a quantized model side by side. No activation outlives its sample.
#pragma once

#include "analyze/pairs.h"
#include "measure/criteria.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Fills in the report's `activations` and `simulated_sqnr_db`. `criteria` are `models.original`'s.
void compare_activations(const Runtime& runtime, const Counterparts& models,
                         std::span<const Pair> pairs, Criteria criteria,
                         const SampleSource& samples, DebugReport& report);

}  // namespace onnxq

// Whether what is not quantized runs in float16, and which tensors then do.
#pragma once

#include "onnxq/samples.h"
#include "plan/scheme.h"
#include "runtime/job.h"

namespace onnxq {

/// Null if the result computes in float32. `samples` may be null.
std::shared_ptr<const NameSet> choose_half_tensors(const Job& job, std::optional<FloatType> wanted,
                                                   const Scheme& scheme, const Model& original,
                                                   const Model& prepared, const Samples& samples);

}  // namespace onnxq

// What a model holds, which kernels the runtime makes of it, and where their time goes.
#pragma once

#include "graph/model.h"
#include "onnxq/inspect.h"
#include "runtime/runtime.h"

namespace onnxq {

/// What can be said without loading the model in the runtime.
InspectReport describe_model(const Model& model);

/// All but the file's name and the warnings. Without a sample, nothing is timed.
InspectReport inspect_model(const Runtime& runtime, const Model& model,
                            const std::optional<Sample>& sample);

/// Zeros for every input, with a free first size taken as 1. Nothing if another size is free.
std::optional<Sample> zero_sample(const Model& model);

}  // namespace onnxq

// The two files that DNNLibrary's onnx2daq reads.
#pragma once

#include "nnapi/plan.h"

namespace onnxq {

/// The float graph with its constants retyped in place, which is not runnable ONNX.
Model emit_nnapi_model(Model model, const Plan& plan);

/// `tensors` are the activations to list, and `ends` those to dequantize after.
std::string emit_nnapi_table(const Model& model, const Plan& plan,
                             const std::vector<std::string>& tensors,
                             const std::vector<std::string>& ends);

}  // namespace onnxq

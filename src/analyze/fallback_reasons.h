// Why ONNX Runtime's CPU provider runs a node of a quantized model in float.
#pragma once

#include "graph/index.h"

namespace onnxq {

/// The first condition for an integer kernel that the node breaks.
std::string fallback_reason(const Model& model, const Index& index, const Node& node);

}  // namespace onnxq

// Which releases of ONNX Runtime load a model.
#pragma once

#include "graph/model.h"
#include "onnxq/quantize.h"

namespace onnxq {

/// By the model's opset, its IR version and the runtime's own operators in it. What is newer than
/// onnxq knows of is put down to the release `running`.
RuntimeNeed oldest_runtime(const Model& model, const std::string& running, TargetName target);

}  // namespace onnxq

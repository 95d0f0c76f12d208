// onnxruntime-web has two WebGPU backends. The default import has the older one, in JavaScript, and
// `onnxruntime-web/webgpu` has the one in C++ that is also ONNX Runtime's plugin.
#pragma once

#include "graph/model.h"
#include "onnxq/quantize.h"

namespace onnxq {

WebImport web_import_for(const Model& model);

}  // namespace onnxq

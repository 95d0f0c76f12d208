// What ONNX's operator schemas say about a model.
#pragma once

#include "graph/model.h"

namespace onnxq {

/// Throws if the opset is unsupported or a node breaks its schema, so that passes can rely on a
/// standard operator's required inputs and attributes. Operators without a schema pass.
void check_model(const Model& model);

/// Refreshes `model.types` by shape inference. Stored shapes are often stale, so only those of
/// inputs, and of operators that ONNX does not know, are believed.
void infer_types(Model& model);

/// Gives the model the lowest opset, not below `floor`, at which every node means the same; drops
/// unused domains; and sets the lowest IR version that those need. Wants fresh types.
void minimize_versions(Model& model, int floor);

}  // namespace onnxq

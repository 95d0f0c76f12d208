// What ONNX's operator schemas say about a model.
#pragma once

#include "graph/model.h"

namespace onnxq {

/// Of ONNX's own operators, in the library that onnxq is built with.
int newest_known_opset();

/// Gives the model an opset that passes can work with, or throws if its operators are too old.
void settle_opset(Model& model);

/// Throws if a node breaks its schema, so that passes can rely on a
/// standard operator's required inputs and attributes. Operators without a schema pass.
void check_model(const Model& model);

/// Whether a standard operator allows float16 for this input, or for its first output if none is
/// given.
bool allows_float16(const Model& model, const Node& node, std::optional<size_t> input = {});

/// Refreshes `model.types` by shape inference. Stored shapes are often stale, so only those of
/// inputs, and of operators that ONNX does not know, are believed.
void infer_types(Model& model);

/// Gives the model the lowest opset, not below `floor`, at which every node means the same; drops
/// unused domains; and sets the lowest IR version that those need. Wants fresh types.
void minimize_versions(Model& model, int floor);

}  // namespace onnxq

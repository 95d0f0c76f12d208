// What a model says about its nodes and graphs without changing what they compute: doc strings,
// metadata, device configurations and quantization annotations. Only graph/ includes this.
#pragma once

#include "graph/proto.h"

namespace onnxq {

/// These give the `annotations` of a `Node` and of a `Graph`.
std::string read_annotations(const onnx::NodeProto& proto);
std::string read_annotations(const onnx::GraphProto& proto);

/// `proto` is otherwise complete. What refers to a tensor that no longer exists is left out.
void write_annotations(const Node& node, onnx::NodeProto& proto);
void write_annotations(const Graph& graph, onnx::GraphProto& proto);

/// The first IR version that has every kind of annotation in the model.
int64_t ir_version_of_annotations(const Model& model);

}  // namespace onnxq

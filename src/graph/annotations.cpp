#include "graph/annotations.h"

#include <tuple>

namespace onnxq {
namespace {

template <class Proto>
Proto parse_stored(const std::string& bytes) {
  Proto proto;
  std::ignore = proto.ParseFromString(bytes);  // We serialized it ourselves.
  return proto;
}

/// The tensor of `now` that stands for `name` of `before`; "" if there is none. An operator that
/// stays keeps its slots. An integer kernel has others, but its tensors are named after the old.
std::string successor_of(const std::string& name, const onnx::NodeProto& before,
                         const onnx::NodeProto& now) {
  for (const auto& [old_names, new_names] :
       {std::pair{&before.input(), &now.input()}, {&before.output(), &now.output()}}) {
    const auto slot = static_cast<int>(std::ranges::find(*old_names, name) - old_names->begin());
    if (slot == old_names->size()) continue;
    if (before.op_type() == now.op_type() && slot < new_names->size()) return (*new_names)[slot];
    for (const std::string& candidate : *new_names) {
      if (candidate == name || candidate.starts_with(name + "_")) return candidate;
    }
  }
  return "";
}

}  // namespace

std::string read_annotations(const onnx::NodeProto& proto) {
  // A node's doc string is not kept: exporters put a stack trace there, which can outweigh the
  // codes.
  if (proto.metadata_props().empty() && proto.device_configurations().empty()) return "";
  onnx::NodeProto kept;
  kept.set_op_type(proto.op_type());
  *kept.mutable_input() = proto.input();
  *kept.mutable_output() = proto.output();
  *kept.mutable_metadata_props() = proto.metadata_props();
  *kept.mutable_device_configurations() = proto.device_configurations();
  return kept.SerializeAsString();
}

std::string read_annotations(const onnx::GraphProto& proto) {
  onnx::GraphProto kept;
  if (proto.has_doc_string()) kept.set_doc_string(proto.doc_string());
  *kept.mutable_metadata_props() = proto.metadata_props();
  *kept.mutable_quantization_annotation() = proto.quantization_annotation();
  NameSet parameters;
  for (const auto& annotation : proto.quantization_annotation()) {
    for (const auto& entry : annotation.quant_parameter_tensor_names())
      parameters.insert(entry.value());
  }
  for (const auto& tensor : proto.initializer()) {
    if (parameters.contains(tensor.name()) && tensor.external_data().empty())
      *kept.add_initializer() = tensor;
  }
  return kept.SerializeAsString();
}

void write_annotations(const Node& node, onnx::NodeProto& proto) {
  if (node.annotations.empty()) return;
  const auto kept = parse_stored<onnx::NodeProto>(node.annotations);
  *proto.mutable_metadata_props() = kept.metadata_props();
  for (const auto& configuration : kept.device_configurations()) {
    auto& copy = *proto.add_device_configurations() = configuration;
    copy.clear_sharding_spec();
    for (const auto& spec : configuration.sharding_spec()) {
      const std::string name = successor_of(spec.tensor_name(), kept, proto);
      if (!name.empty()) (*copy.add_sharding_spec() = spec).set_tensor_name(name);
    }
  }
}

void write_annotations(const Graph& graph, onnx::GraphProto& proto) {
  const auto kept = parse_stored<onnx::GraphProto>(graph.annotations);
  if (kept.has_doc_string()) proto.set_doc_string(kept.doc_string());
  *proto.mutable_metadata_props() = kept.metadata_props();
  if (kept.quantization_annotation().empty()) return;
  NameSet defined;
  for (const auto& port : proto.input()) defined.insert(port.name());
  for (const auto& tensor : proto.initializer()) defined.insert(tensor.name());
  for (const auto& node : proto.node()) defined.insert(node.output().begin(), node.output().end());
  NameSet wanted;
  for (const auto& annotation : kept.quantization_annotation()) {
    if (!defined.contains(annotation.tensor_name())) continue;
    *proto.add_quantization_annotation() = annotation;
    for (const auto& entry : annotation.quant_parameter_tensor_names())
      wanted.insert(entry.value());
  }
  for (const auto& tensor : kept.initializer()) {
    if (wanted.contains(tensor.name()) && !defined.contains(tensor.name()))
      *proto.add_initializer() = tensor;
  }
}

// From the history in onnx.proto.
int64_t ir_version_of_annotations(const Model& model) {
  bool has_quantization = false;
  bool has_metadata = false;
  bool has_devices = !parse_stored<onnx::ModelProto>(model.header).configuration().empty();
  for_each_graph(model.graph, [&](const Graph& graph) {
    const auto kept = parse_stored<onnx::GraphProto>(graph.annotations);
    has_quantization |= !kept.quantization_annotation().empty();
    has_metadata |= !kept.metadata_props().empty();
    for (const auto* ports : {&graph.inputs, &graph.outputs}) {
      for (const Port& port : *ports)
        has_metadata |=
            !parse_stored<onnx::ValueInfoProto>(port.declaration).metadata_props().empty();
    }
    for (const Node& node : graph.nodes) {
      const auto of_node = parse_stored<onnx::NodeProto>(node.annotations);
      has_metadata |= !of_node.metadata_props().empty();
      has_devices |= !of_node.device_configurations().empty();
    }
  });
  return has_devices ? 11 : has_metadata ? 10 : has_quantization ? 5 : 0;
}

}  // namespace onnxq

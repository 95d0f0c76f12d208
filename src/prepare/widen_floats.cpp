#include "core/derived.h"
#include "core/spill.h"
#include "graph/edit.h"
#include "graph/schema.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

constexpr DataType kFull = DataType::float32;

/// A user's own operator may exist for float16 only, a sequence or an optional has no Cast, and
/// BitCast reads the bits.
bool keeps_its_types(const Node& node) {
  return !is_one_of(node.domain, {"", "com.microsoft"}) ||
         (node.op.contains("Sequence") && !node.is("ReverseSequence")) ||
         node.op.starts_with("Optional") || node.is("BitCast");
}

void wrap_in_casts(Model& model, DataType half, Node node, std::vector<Node>& nodes) {
  std::vector<Node> after;
  for (std::string& name : node.inputs) {
    if (model.type_of(name).element != half) continue;
    nodes.push_back(
        make_cast(model, name, model.tensor_names.fresh(name, "_" + type_name(half)), half));
    name = nodes.back().output();
  }
  for (std::string& name : node.outputs) {
    if (model.type_of(name).element != half) continue;
    const std::string narrow = model.tensor_names.fresh(name, "_" + type_name(half));
    after.push_back(make_cast(model, narrow, name, kFull));
    model.types[narrow] = model.type_of(name);
    name = narrow;
  }
  nodes.push_back(std::move(node));
  std::ranges::move(after, std::back_inserter(nodes));
}

void widen_attributes(DataType half, Node& node) {
  for (auto& [key, value] : node.attributes) {
    auto* tensor = std::get_if<Tensor>(&value);
    if (tensor && tensor->type == half) *tensor = convert(*tensor, kFull);
    auto* type =
        is_one_of(key, {"to", "dtype", "output_dtype"}) ? std::get_if<int64_t>(&value) : nullptr;
    if (type && *type == static_cast<int64_t>(half)) *type = static_cast<int64_t>(kFull);
  }
}

void cast_at_the_boundary(Model& model, DataType half, Graph& graph) {
  NameMap<std::string> inner_names;
  std::vector<Node> before;
  std::vector<Node> after;
  for (const bool is_input : {true, false}) {
    for (const Port& port : is_input ? graph.inputs : graph.outputs) {
      if (model.type_of(port.name).element != half || inner_names.contains(port.name)) continue;
      const std::string inner = inner_names[port.name] =
          model.tensor_names.fresh(port.name, "_float32");
      model.origins[inner] = {port.name};
      model.types[inner] = {kFull, model.type_of(port.name).shape};
      if (is_input) before.push_back(make_cast(model, port.name, inner, kFull));
      if (!is_input) after.push_back(make_cast(model, inner, port.name, half));
    }
  }
  rename_tensors(graph, inner_names);
  graph.nodes.insert(graph.nodes.begin(), before.begin(), before.end());
  graph.nodes.insert(graph.nodes.end(), after.begin(), after.end());
}

}  // namespace

void widen_floats(Model& model, DataType half) {
  if (std::ranges::none_of(model.types,
                           [&](const auto& entry) { return entry.second.element == half; }))
    return;
  std::vector<std::string> widened;
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    if (keeps_its_types(node)) {
      for (Subgraph& subgraph : node.subgraphs) cast_at_the_boundary(model, half, subgraph.graph);
      return wrap_in_casts(model, half, std::move(node), nodes);
    }
    widen_attributes(half, node);
    widened.append_range(node.outputs);
    for (Subgraph& subgraph : node.subgraphs) {
      for (auto* ports : {&subgraph.graph.inputs, &subgraph.graph.outputs}) {
        for (Port& port : *ports)
          port.type.element = port.type.element == half ? kFull : port.type.element;
      }
    }
    nodes.push_back(std::move(node));
  });
  cast_at_the_boundary(model, half, model.graph);
  for (const std::string& name : widened) {
    if (model.type_of(name).element == half) model.types[name].element = kFull;
  }
  for (auto& [name, tensor] : model.constants) {
    if (tensor.type == half) tensor = stowed(derived({tensor}));
  }
  infer_types(model);
}

}  // namespace onnxq

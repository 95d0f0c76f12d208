#include "analyze/contract.h"

#include "core/text.h"
#include "graph/schema.h"

namespace onnxq {
namespace {

bool is_same_port(const Port& a, const Port& b) {
  return a.name == b.name && a.declaration == b.declaration && a.type.element == b.type.element &&
         a.default_value.has_value() == b.default_value.has_value();
}

/// Each tensor is written once, and before it is read.
void check_definitions(const Model& model, const Graph& graph, NameSet& defined) {
  const auto define = [&](const std::string& name) {
    if (!name.empty() && (model.constant(name) || !defined.insert(name).second))
      fail_internal("tensor {} is defined twice", quote(name));
  };
  const auto require = [&](const std::string& name) {
    if (!name.empty() && !model.constant(name) && !defined.contains(name))
      fail_internal("tensor {} is read but not defined", quote(name));
  };
  for (const Port& port : graph.inputs) define(port.name);
  for (const Node& node : graph.nodes) {
    std::ranges::for_each(node.inputs, require);
    for (const Subgraph& subgraph : node.subgraphs)
      check_definitions(model, subgraph.graph, defined);
    std::ranges::for_each(node.outputs, define);
  }
  for (const Port& port : graph.outputs) require(port.name);
}

}  // namespace

Graph interface_of(const Model& model) {
  return {.inputs = model.graph.inputs, .outputs = model.graph.outputs};
}

void check_contract(const Graph& interface, const Model& result) {
  if (!std::ranges::equal(interface.inputs, result.graph.inputs, is_same_port) ||
      !std::ranges::equal(interface.outputs, result.graph.outputs, is_same_port))
    fail_internal("the result's inputs or outputs differ from the model's");
  NameSet defined;
  check_definitions(result, result.graph, defined);
  try {
    check_model(result);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    fail_internal("in the result, {}", message.substr(0, message.rfind(';')));
  }
}

}  // namespace onnxq

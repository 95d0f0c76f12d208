#include "graph/flow.h"

#include <ranges>

#include "graph/layer.h"

namespace onnxq {
namespace {

bool reads_values(const Node& node) { return !node.is_any({"Shape", "Size"}); }

bool any_in(const std::vector<std::string>& names, const NameSet& set) {
  return std::ranges::any_of(
      names, [&](const std::string& name) { return !name.empty() && set.contains(name); });
}

void spread_down(const Graph& graph, NameSet& reached,
                 const std::function<bool(const Node&)>& starts) {
  for (const Node& node : graph.nodes) {
    bool flows = (starts && starts(node)) || (reads_values(node) && any_in(node.inputs, reached));
    for (const Subgraph& subgraph : node.subgraphs) {
      for (const Port& port : subgraph.graph.inputs) {
        if (flows) reached.insert(port.name);
      }
      spread_down(subgraph.graph, reached, starts);
      for (const Port& port : subgraph.graph.outputs) flows |= reached.contains(port.name);
    }
    if (flows) reached.insert(node.outputs.begin(), node.outputs.end());
  }
}

void spread_up(const Graph& graph, NameSet& reached, const std::function<bool(const Node&)>& starts,
               const std::function<bool(const Node&)>& stops) {
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (stops && stops(node)) continue;
    bool flows = (starts && starts(node)) || (reads_values(node) && any_in(node.outputs, reached));
    for (const Subgraph& subgraph : node.subgraphs) {
      for (const Port& port : subgraph.graph.outputs) {
        if (flows) reached.insert(port.name);
      }
      spread_up(subgraph.graph, reached, starts, stops);
      for (const Port& port : subgraph.graph.inputs) flows |= reached.contains(port.name);
    }
    if (flows) reached.insert(node.inputs.begin(), node.inputs.end());
  }
}

}  // namespace

bool selects_values(const Node& node) {
  return node.is_any({"DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND",
                      "Identity", "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile",
                      "Transpose", "Unsqueeze"});
}

NameSet tensors_downstream(const Model& model, NameSet tensors,
                           const std::function<bool(const Node&)>& starts) {
  spread_down(model.graph, tensors, starts);
  return tensors;
}

NameSet tensors_upstream(const Model& model, NameSet tensors,
                         const std::function<bool(const Node&)>& stops) {
  spread_up(model.graph, tensors, {}, stops);
  return tensors;
}

NameSet tensors_feeding_layers(const Model& model) {
  NameSet reached;
  spread_up(model.graph, reached, is_weighted, {});
  return reached;
}

NameSet tensors_between_layers(const Model& model) {
  const NameSet after = tensors_downstream(model, {}, is_weighted);
  NameSet between = tensors_feeding_layers(model);
  std::erase_if(between, [&](const std::string& name) { return !after.contains(name); });
  return between;
}

}  // namespace onnxq

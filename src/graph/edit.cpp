#include "graph/edit.h"

#include "core/spill.h"

#include <ranges>

namespace onnxq {
namespace {

void keep_live_nodes(Graph& graph, NameSet& live) {
  for (const Port& port : graph.outputs) live.insert(port.name);
  const auto is_live = [&](const std::string& name) {
    return !name.empty() && live.contains(name);
  };
  for (Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, is_live)) mark_erased(node);
    if (is_erased(node)) continue;
    live.insert(node.inputs.begin(), node.inputs.end());
    for (Subgraph& subgraph : node.subgraphs) keep_live_nodes(subgraph.graph, live);
  }
  std::erase_if(graph.nodes, is_erased);
}

}  // namespace

std::string add_constant(Model& model, const std::string& stem, std::string_view suffix,
                         Tensor value) {
  std::string name = model.tensor_names.fresh(stem, suffix);
  model.constants.emplace(name, stowed(std::move(value)));
  return name;
}

Node make_node(Model& model, std::string op, std::vector<std::string> inputs, std::string output,
               const Node* origin) {
  Node node{.op = std::move(op), .inputs = std::move(inputs)};
  node.name = model.node_names.fresh(origin ? origin->name : output, "_" + node.op);
  node.outputs.push_back(std::move(output));
  if (!origin) return node;
  node.sources = origin->sources;
  node.annotations = origin->annotations;
  return node;
}

std::string append_node(Model& model, std::vector<Node>& nodes, std::string op,
                        std::vector<std::string> inputs, const std::string& output_stem,
                        const Node* origin) {
  std::string output = model.tensor_names.fresh(output_stem);
  nodes.push_back(make_node(model, std::move(op), std::move(inputs), output, origin));
  return output;
}

Node make_cast(Model& model, const std::string& input, const std::string& output, DataType to) {
  Node cast = make_node(model, "Cast", {input}, output);
  cast.attributes["to"] = static_cast<int64_t>(to);
  return cast;
}

std::string append_cast_to_float(Model& model, std::vector<Node>& nodes, const std::string& input,
                                 const std::string& output_stem) {
  std::string output = append_node(model, nodes, "Cast", {input}, output_stem);
  nodes.back().attributes["to"] = static_cast<int64_t>(DataType::float32);
  return output;
}

void move_to_contrib_domain(Model& model, Node& node) {
  node.domain = "com.microsoft";
  model.opsets.emplace(node.domain, 1);
}

void add_sources(Node& node, const Node& absorbed) {
  node.sources.insert(node.sources.end(), absorbed.sources.begin(), absorbed.sources.end());
  if (node.annotations.empty()) node.annotations = absorbed.annotations;
}

void erase_marked_nodes(Model& model) {
  for_each_graph(model.graph, [](Graph& graph) { std::erase_if(graph.nodes, is_erased); });
}

void expand_nodes(Model& model, const std::function<void(Node, std::vector<Node>&)>& expand) {
  for_each_graph(model.graph, [&](Graph& graph) {
    std::vector<Node> nodes;
    nodes.reserve(graph.nodes.size());
    for (Node& node : graph.nodes) expand(std::move(node), nodes);
    graph.nodes = std::move(nodes);
  });
}

void rename_tensors(Graph& graph, const NameMap<std::string>& new_names) {
  if (new_names.empty()) return;
  for_each_node(graph, [&](Node& node) {
    for (auto* names : {&node.inputs, &node.outputs}) {
      for (std::string& name : *names) {
        if (const std::string* renamed = lookup(new_names, name)) name = *renamed;
      }
    }
  });
}

void remove_dead_code(Model& model) {
  NameSet live;
  keep_live_nodes(model.graph, live);
  std::erase_if(model.constants, [&](const auto& entry) { return !live.contains(entry.first); });
}

void set_shape(Port& input, Shape shape) {
  if (input.type.shape == shape) return;
  input.type.shape = std::move(shape);
  input.declaration.clear();
}

void expose_tensor(Model& model, const std::string& name, DataType type) {
  if (std::ranges::find(model.graph.outputs, name, &Port::name) != model.graph.outputs.end())
    return;
  model.graph.outputs.push_back({name, {type}});
}

}  // namespace onnxq

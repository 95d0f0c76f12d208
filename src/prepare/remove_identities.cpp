#include <ranges>

#include "graph/edit.h"
#include "graph/index.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

bool passes_its_input_on(const Model& model, const MutableIndex& index, const Node& node) {
  if (node.is("Cast")) {
    return node.attribute<int64_t>("to", -1) ==
           static_cast<int64_t>(model.type_of(node.input(0)).element);
  }
  if (node.is("Dropout")) {
    const Tensor* training = model.constant(node.input(2));
    const bool infers = node.input(2).empty() ||
                        (training && training->size() == 1 && training->bytes()[0] == std::byte{0});
    return infers && index.consumers(node.output(1)).empty() && !index.is_output(node.output(1));
  }
  if (node.is_any({"Mul", "Div"})) {
    return model.scalar(node.input(1)) == 1 &&
           model.rank_of(node.input(1)) <= model.rank_of(node.input(0)).value_or(0);
  }
  if (node.is("Transpose")) {
    const auto order = node.attribute("perm", std::vector<int64_t>());
    return !order.empty() &&
           std::ranges::equal(order, std::views::iota(int64_t{0}, std::ssize(order)));
  }
  return node.is("Identity");
}

}  // namespace

void remove_identities(Model& model) {
  const MutableIndex index(model.graph);
  NameMap<std::string> replacements;
  std::vector<Node*> before_outputs;
  for (Node* node : index.nodes()) {
    if (!passes_its_input_on(model, index, *node)) continue;
    if (const std::string* earlier = lookup(replacements, node->input(0)))
      node->inputs[0] = *earlier;
    if (index.is_output(node->output())) {
      before_outputs.push_back(node);
    } else {
      replacements[node->output()] = node->input(0);
      mark_erased(*node);
    }
  }
  rename_tensors(model.graph, replacements);
  // An output keeps its name, so there the producer takes that name instead.
  replacements.clear();
  for (Node* node : before_outputs) {
    const std::string& input = node->input(0);
    const Node* producer = index.producer(input);
    if (!producer || !producer->domain.empty() || index.is_output(input) ||
        index.graph_of(input) != index.graph_of(*node))
      continue;
    if (replacements.emplace(input, node->output()).second) mark_erased(*node);
  }
  erase_marked_nodes(model);
  rename_tensors(model.graph, replacements);
}

}  // namespace onnxq

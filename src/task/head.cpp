#include "task/head.h"

namespace onnxq {

const Node* producer_behind(const Index& index, const std::string& tensor,
                            const std::function<bool(const Node&)>& passes) {
  const std::string* name = &tensor;
  const Node* node = index.producer(*name);
  for (; node && passes(*node); node = index.producer(*name)) name = &node->input(0);
  if (!node || !node->is("If")) return node;
  const auto slot = std::ranges::find(node->outputs, *name) - node->outputs.begin();
  const Node* common = nullptr;
  for (const Subgraph& branch : node->subgraphs) {
    if (slot >= std::ssize(branch.graph.outputs)) return node;
    const Node* last = producer_behind(index, branch.graph.outputs[slot].name, passes);
    if (!last || (common && common->op != last->op)) return node;
    common = last;
  }
  return common;
}

const Node* head_of(const Index& index, const std::string& tensor) {
  return producer_behind(index, tensor, [](const Node& node) {
    return is_one_of(node.op, {"Cast", "Flatten", "Identity", "ReduceMean", "Reshape", "Squeeze",
                               "Transpose", "Unsqueeze", "ZipMap"});
  });
}

}  // namespace onnxq

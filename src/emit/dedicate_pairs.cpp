#include <fmt/format.h>

#include "emit/passes.h"
#include "graph/edit.h"
#include "graph/index.h"
#include "plan/qdq_nodes.h"

namespace onnxq {

void dedicate_pairs(Model& model, const Plan& plan) {
  NameMap<std::vector<Node>> copies;  // By the DQ that they follow.
  const MutableIndex index(model.graph);
  for (const Node* node : index.nodes()) {
    const Node* first = index.producer(node->input(0));
    if (!is_dequantize(*node) || plan.nodes.contains(node->name) || !first || !is_quantize(*first))
      continue;
    std::vector<Node*> readers(std::from_range, index.consumers(node->output()));
    readers.erase(std::ranges::unique(readers).begin(), readers.end());
    if (readers.size() < 2) continue;
    for (size_t i = 0; i < readers.size(); ++i) {
      const std::string suffix = fmt::format("_{}", i + 1);
      std::string latest = first->input(0);
      for (Node copy : {*first, *node}) {
        copy.name = model.node_names.fresh(copy.name, suffix);
        copy.inputs[0] = latest;
        latest = copy.outputs[0] = model.tensor_names.fresh(copy.output(), suffix);
        copies[node->name].push_back(std::move(copy));
      }
      std::ranges::replace(readers[i]->inputs, node->output(), latest);
    }
  }
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    const std::vector<Node>* pairs = lookup(copies, node.name);
    nodes.push_back(std::move(node));
    if (pairs) nodes.append_range(*pairs);
  });
  remove_dead_code(model);
}

}  // namespace onnxq

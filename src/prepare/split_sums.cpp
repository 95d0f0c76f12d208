#include "graph/edit.h"
#include "prepare/rewrites.h"

namespace onnxq {

void split_sums(Model& model) {
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    if (node.is("Sum") && node.inputs.size() > 1) {
      std::string total = node.inputs.front();
      for (size_t i = 1; i + 1 < node.inputs.size(); ++i) {
        total = append_node(model, nodes, "Add", {total, node.inputs[i]},
                            node.output() + "_partial", &node);
      }
      node.op = "Add";
      node.inputs = {total, node.inputs.back()};
    }
    nodes.push_back(std::move(node));
  });
}

}  // namespace onnxq

#include "plan/fused_tensors.h"

#include <cmath>

#include "graph/layer.h"

namespace onnxq {
namespace {

/// Whether the node is the gate of a SiLU or of a hard-swish.
bool gates_its_input(const Index& index, const Node& node) {
  const bool is_hard = node.is("HardSigmoid") && node.attribute("beta", 0.5F) == 0.5F &&
                       std::abs(6 * node.attribute("alpha", 0.2F) - 1) < 1e-4F;
  const Node* product = index.sole_consumer(node.output());
  return (is_hard || node.is("Sigmoid")) && product && product->is("Mul") &&
         std::ranges::contains(product->inputs, node.input(0));
}

}  // namespace

NameSet find_fused_tensors(const Target& target, const Model& model, const Index& index) {
  NameSet fused;
  if (target.epilogues.empty()) return fused;
  for (const Node* node : index.nodes()) {
    const bool is_gate = gates_its_input(index, *node);
    if (is_gate) fused.insert(node->output());
    if (!std::ranges::contains(target.epilogues, node->op)) continue;
    // An Add of two layers joins the first.
    const auto sums = std::ranges::find_if(node->inputs, [&](const std::string& name) {
      const Node* layer = index.producer(name);
      return layer && as_layer(model, *layer) && !index.is_output(name) &&
             index.consumers(name).size() == (is_gate ? 2 : 1);
    });
    if (sums != node->inputs.end()) fused.insert(*sums);
  }
  return fused;
}

}  // namespace onnxq

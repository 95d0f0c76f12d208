#include "graph/channels.h"

#include "graph/index.h"

namespace onnxq {

NameSet channels_first_tensors(const Model& model) {
  const Index index(model.graph);
  NameSet found;
  std::vector<std::string> pending;
  const auto add = [&](const std::string& name) {
    if (!name.empty() && !model.constant(name) && found.insert(name).second)
      pending.push_back(name);
  };
  for (const Node* node : index.nodes()) {
    if (!node->is_any({"Conv", "ConvTranspose", "BatchNormalization", "InstanceNormalization",
                       "MaxPool", "AveragePool", "GlobalAveragePool"}))
      continue;
    add(node->input(0));
    add(node->output());
  }
  std::unordered_set<const Node*> crossed;
  const auto cross = [&](const Node* node) {
    if (!node ||
        !node->is_any({"Add", "Sub", "Mul", "Div", "Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid",
                       "HardSigmoid", "HardSwish", "Tanh", "Concat", "Split", "Slice", "Resize",
                       "Pad", "QuantizeLinear", "DequantizeLinear"}) ||
        !crossed.insert(node).second)
      return;
    std::ranges::for_each(node->inputs, add);
    std::ranges::for_each(node->outputs, add);
  };
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    cross(index.producer(name));
    std::ranges::for_each(index.consumers(name), cross);
  }
  return found;
}

}  // namespace onnxq

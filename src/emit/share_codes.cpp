// A table and the layer that reads it transposed, as in a language model with tied embeddings, end
// up with the same codes. The runtime folds the Transpose when it loads the model.
#include <fmt/format.h>

#include "emit/passes.h"
#include "graph/edit.h"
#include "graph/index.h"
#include "graph/layer.h"

namespace onnxq {
namespace {

/// What a matrix has in common with its transpose: its sizes and its diagonal.
std::string outline_of(const Tensor& matrix) {
  const auto [shorter, longer] = std::minmax(matrix.shape[0], matrix.shape[1]);
  std::string outline = fmt::format("{} {} {} ", static_cast<int>(matrix.type), shorter, longer);
  const size_t width = byte_size(matrix.type, 1);
  for (int64_t i = 0; i < shorter; ++i)
    outline += static_cast<char>(matrix.bytes()[(i * matrix.shape[1] + i) * width]);
  return outline;
}

struct Twin {
  std::string name;
  bool is_transposed = false;
};

/// For each large matrix of codes, and each tied weight that stays float, an earlier one that holds
/// the same.
NameMap<Twin> find_twins(const Model& model) {
  NameMap<std::vector<std::string>> by_outline;
  NameMap<Twin> twins;
  NameSet seen;
  const NameMap<std::string> tied = tied_weights(model);
  const Index index(model.graph);
  // Tables go first, since a Gather would copy a transposed one for nothing.
  std::vector<const Node*> nodes = index.nodes();
  std::ranges::stable_partition(nodes, [](const Node* node) { return node->is("Gather"); });
  for (const Node* node : nodes) {
    for (const std::string& name : node->inputs) {
      const Tensor* codes = model.constant(name);
      if (!codes || codes->rank() != 2 || codes->size() < kLargeWeight ||
          (codes->type != DataType::int8 && codes->type != DataType::uint8 &&
           !tied.contains(name)) ||
          !seen.insert(name).second)
        continue;
      std::vector<std::string>& alike = by_outline[outline_of(*codes)];
      for (const std::string& earlier : alike) {
        const bool is_same = is_identical(*codes, *model.constant(earlier));
        if (is_same || is_transpose_of(*codes, *model.constant(earlier)))
          twins[name] = {earlier, !is_same};
      }
      if (!twins.contains(name)) alike.push_back(name);
    }
  }
  return twins;
}

}  // namespace

void share_codes(Model& model) {
  const NameMap<Twin> twins = find_twins(model);
  if (twins.empty()) return;
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    for (std::string& name : node.inputs) {
      const Twin* twin = lookup(twins, name);
      if (twin)
        name = twin->is_transposed ? append_node(model, nodes, "Transpose", {twin->name}, name)
                                   : twin->name;
    }
    nodes.push_back(std::move(node));
  });
}

}  // namespace onnxq

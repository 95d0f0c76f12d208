#include <ranges>

#include "graph/edit.h"
#include "graph/flow.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

bool is_spatial_mean(const Model& model, const Node& node) {
  const int rank = node.is("ReduceMean") ? model.rank_of(node.input(0)).value_or(0) : 0;
  if (rank < 4) return false;
  std::vector<int64_t> axes = node.attribute("axes", std::vector<int64_t>());
  if (const Tensor* given = model.constant(node.input(1));
      given && given->type == DataType::int64) {
    axes.assign(given->values<int64_t>().begin(), given->values<int64_t>().end());
  }
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  return std::ranges::equal(axes, std::views::iota(2, rank));
}

}  // namespace

void pool_spatial_means(Model& model, bool everywhere) {
  const NameSet between_layers = tensors_between_layers(model);
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    if ((everywhere || between_layers.contains(node.output())) && is_spatial_mean(model, node)) {
      const bool keeps_axes = node.attribute<int64_t>("keepdims", 1) != 0;
      node.op = keeps_axes ? "GlobalAveragePool" : "Flatten";
      node.inputs = {keeps_axes ? node.input(0)
                                : append_node(model, nodes, "GlobalAveragePool", {node.input(0)},
                                              node.output() + "_pooled", &node)};
      node.attributes.clear();
    }
    nodes.push_back(std::move(node));
  });
}

}  // namespace onnxq

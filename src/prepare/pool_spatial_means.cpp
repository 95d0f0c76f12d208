#include <ranges>

#include "graph/flow.h"
#include "match/rule.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

using namespace match;

bool is_spatial_mean(const Model& model, const Node& node) {
  const int rank = model.rank_of(node.input(0)).value_or(0);
  if (rank < 4 || !may_be_float32(model, node.input(0))) return false;
  std::vector<int64_t> axes = node.attribute("axes", std::vector<int64_t>());
  if (const Tensor* given = model.constant(node.input(1)); given && given->type == DataType::int64)
    axes.assign_range(given->values<int64_t>());
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  return std::ranges::equal(axes, std::views::iota(2, rank));
}

void pool_means(Model& model, const Condition& condition) {
  const auto pool = [](Edit& edit) {
    const Node& mean = edit.match.root;
    if (mean.attribute<int64_t>("keepdims", 1) != 0)
      return edit.turn(mean, "GlobalAveragePool", {edit["x"]});
    edit.turn(mean, "Flatten", {edit.add("GlobalAveragePool", {edit["x"]}, {}, "_pooled")});
  };
  apply_rules(model, {{op("ReduceMean", {any("x")}).where(is_spatial_mean), condition, pool}});
}

}  // namespace

void pool_all_spatial_means(Model& model) { pool_means(model, {}); }

void pool_spatial_means(Model& model) {
  const NameSet between_layers = tensors_between_layers(model);
  pool_means(model,
             [&](const Match& found) { return between_layers.contains(found.root.output()); });
}

}  // namespace onnxq

// From opset 18, Resize and Pad may list only some axes. ONNX Runtime's layout pass, which moves
// Transposes through them between integer kernels, assumes a value for every axis.
#include <numeric>

#include "graph/edit.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

struct AxisSpreader {
  Model& model;
  Node& node;
  std::vector<Node>& nodes;
  std::vector<int64_t> axes;
  int64_t rank = 0;

  std::string add(Tensor value) const {
    return add_constant(model, node.name, "_all_axes", std::move(value));
  }

  /// The input at `slot` holds `lists` lists with a value for each of `axes`. Each grows to one for
  /// every axis, taking what it lacks from `defaults`, which has the full layout.
  void spread(size_t slot, int64_t lists, const std::string& defaults) const {
    std::vector<int64_t> picks(lists * rank);
    std::iota(picks.begin(), picks.end(), 0);  // NOLINT: libc++ lacks ranges::iota.
    const int64_t count = std::ssize(axes);
    for (int64_t i = 0; i < lists * count; ++i)
      picks[i / count * rank + axes[i % count]] = lists * rank + i;
    const std::string given = node.input(slot);
    const std::string both =
        append_node(model, nodes, "Concat", {defaults, given}, given + "_both", &node);
    nodes.back().attributes["axis"] = int64_t{0};
    node.inputs[slot] =
        append_node(model, nodes, "Gather", {both, add(make_vector(std::move(picks)))},
                    given + "_all_axes", &node);
  }

  /// An empty tensor stands for an input that is left out.
  bool has(size_t slot) const {
    const Tensor* constant = model.constant(node.input(slot));
    return !node.input(slot).empty() && !(constant && constant->size() == 0);
  }
};

void expand_resize(const AxisSpreader& spreader) {
  Node& node = spreader.node;
  const auto rank = static_cast<size_t>(spreader.rank);
  const DataType region_type = spreader.model.type_of(node.input(1)).element;
  // To keep an aspect ratio, the operator needs to know which axes take part.
  if ((spreader.has(3) &&
       node.attribute<std::string>("keep_aspect_ratio_policy", "stretch") != "stretch") ||
      (spreader.has(1) && !is_floating(region_type)))
    return;
  if (spreader.has(1)) {
    std::vector<float> whole(rank, 0);
    whole.resize(2 * rank, 1);
    spreader.spread(1, 2, spreader.add(convert(make_vector(std::move(whole)), region_type)));
  }
  if (spreader.has(2))
    spreader.spread(2, 1, spreader.add(make_vector(std::vector<float>(rank, 1))));
  if (spreader.has(3)) {
    spreader.spread(3, 1,
                    append_node(spreader.model, spreader.nodes, "Shape", {node.input(0)},
                                node.input(0) + "_shape", &node));
  }
  node.attributes.erase("axes");
}

std::vector<int64_t> listed_axes(const Model& model, const Node& node) {
  if (node.is("Resize")) return node.attribute("axes", std::vector<int64_t>());
  const Tensor* given = node.is("Pad") ? model.constant(node.input(3)) : nullptr;
  if (!given) return {};
  const Tensor wide = convert(*given, DataType::int64);
  return {std::from_range, wide.values<int64_t>()};
}

}  // namespace

bool expand_axes(Model& model) {
  bool changed = false;
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    std::vector<int64_t> axes = listed_axes(model, node);
    const int64_t rank = model.rank_of(node.input(0)).value_or(0);
    for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
    const auto exists = [&](int64_t axis) { return axis >= 0 && axis < rank; };
    if (!axes.empty() && std::ranges::all_of(axes, exists)) {
      const AxisSpreader spreader{model, node, nodes, std::move(axes), rank};
      changed = true;
      if (node.is("Resize")) {
        expand_resize(spreader);
      } else {
        spreader.spread(1, 2, spreader.add(make_vector(std::vector<int64_t>(2 * rank))));
        node.inputs.resize(node.input(2).empty() ? 2 : 3);
      }
    }
    nodes.push_back(std::move(node));
  });
  return changed;
}

}  // namespace onnxq

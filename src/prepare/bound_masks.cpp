#include <cmath>

#include "graph/edit.h"
#include "graph/flow.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

/// Nothing unless it holds mask values, which are -10,000 or beyond.
std::optional<Tensor> bounded(const Tensor* tensor) {
  const auto is_mask = [](float value) { return std::abs(value) >= 10 * kMaskMagnitude; };
  if (!tensor || tensor->type != DataType::float32 ||
      std::ranges::none_of(tensor->values<float>(), is_mask))
    return std::nullopt;
  std::vector<float> values(std::from_range, tensor->values<float>());
  for (float& value : values) value = is_mask(value) ? std::copysign(kMaskMagnitude, value) : value;
  return make_tensor(tensor->shape, std::move(values));
}

}  // namespace

void bound_masks(Model& model) {
  const auto combines_masks = [](const Node& node) {
    return node.is_any(
               {"Add", "Cast", "Concat", "ConstantOfShape", "Mul", "Sub", "Trilu", "Where"}) ||
           selects_values(node);
  };
  NameSet scores;
  for_each_node(model.graph, [&](const Node& node) {
    if (node.is("Softmax")) scores.insert(node.input(0));
  });
  const NameSet upstream = tensors_upstream(model, std::move(scores), std::not_fn(combines_masks));
  for_each_node(model.graph, [&](Node& node) {
    if (!combines_masks(node) || !upstream.contains(node.output())) return;
    for (std::string& name : node.inputs) {
      if (std::optional<Tensor> mask = bounded(model.constant(name)))
        name = add_constant(model, name, "_bounded", *std::move(mask));
    }
    if (std::optional<Tensor> mask = bounded(std::get_if<Tensor>(lookup(node.attributes, "value"))))
      node.attributes["value"] = *std::move(mask);
  });
}

}  // namespace onnxq

#include "prepare/channel_affine.h"

#include <cmath>

#include "graph/edit.h"

namespace onnxq {
namespace {

std::optional<ChannelAffine> from_batch_norm(const Model& model, const Node& node,
                                             const ChannelView& view) {
  const bool trains = node.attribute<int64_t>("training_mode", 0) != 0 || node.outputs.size() > 1;
  if (trains || (view.axis != 1 && view.rank != 2)) return std::nullopt;
  std::vector<std::span<const float>> parameters;
  for (size_t slot = 1; slot <= 4; ++slot) {
    const Tensor* tensor = model.float_constant(node.input(slot));
    if (!tensor || tensor->size() != view.channels) return std::nullopt;
    parameters.push_back(tensor->values<float>());
  }
  const double epsilon = node.attribute("epsilon", 1e-5F);
  ChannelAffine affine(view.channels);
  for (size_t c = 0; c < view.channels; ++c) {
    // gamma * (x - mean) / sqrt(variance + epsilon) + beta
    const double scale = parameters[0][c] / std::sqrt(parameters[3][c] + epsilon);
    affine.scale[c] = static_cast<float>(scale);
    affine.shift[c] = static_cast<float>(parameters[1][c] - parameters[2][c] * scale);
  }
  return affine;
}

std::optional<ChannelAffine> from_arithmetic(const Model& model, const Node& node,
                                             const ChannelView& view) {
  const bool constant_first = model.constant(node.input(0)) != nullptr;
  const Tensor& constant = *model.float_constant(node.input(constant_first ? 0 : 1));
  const int from_end = view.axis < 0 ? view.axis : view.axis - *view.rank;
  const bool per_channel = constant.size() == view.channels &&
                           layout_around(constant.shape, from_end).channels == view.channels;
  if (constant.rank() > view.rank.value_or(1) || !(constant.size() == 1 || per_channel))
    return std::nullopt;
  ChannelAffine affine(view.channels);
  for (size_t c = 0; c < view.channels; ++c) {
    const float value = constant.values<float>()[c % constant.size()];
    constexpr float kMaskValue = -1e4F;
    if (node.op == "Add" && value <= kMaskValue) return std::nullopt;
    if (node.op == "Mul") affine.scale[c] = value;
    if (node.op == "Div") affine.scale[c] = 1 / value;
    if (node.op == "Add") affine.shift[c] = value;
    if (node.op == "Sub") affine.shift[c] = constant_first ? value : -value;
    if (node.op == "Sub" && constant_first) affine.scale[c] = -1;
  }
  return affine;
}

}  // namespace

bool ChannelAffine::scales() const {
  return std::ranges::any_of(scale, [](float value) { return value != 1; });
}

bool ChannelAffine::shifts() const {
  return std::ranges::any_of(shift, [](float value) { return value != 0; });
}

const std::string& affine_input(const Model& model, const Node& node) {
  static const std::string none;
  if (node.is("BatchNormalization")) return node.input(0);
  if (!node.is_any({"Mul", "Add", "Sub", "Div"})) return none;
  if (model.float_constant(node.input(1)) && !model.constant(node.input(0))) return node.input(0);
  const bool mirrored =
      !node.is("Div") && model.float_constant(node.input(0)) && !model.constant(node.input(1));
  return mirrored ? node.input(1) : none;
}

std::optional<ChannelAffine> as_channel_affine(const Model& model, const Node& node,
                                               const ChannelView& view) {
  if (affine_input(model, node).empty()) return std::nullopt;
  std::optional<ChannelAffine> affine = node.is("BatchNormalization")
                                            ? from_batch_norm(model, node, view)
                                            : from_arithmetic(model, node, view);
  const auto is_finite = [](float value) { return std::isfinite(value); };
  const bool usable = affine && std::ranges::all_of(affine->scale, is_finite) &&
                      std::ranges::all_of(affine->shift, is_finite);
  return usable ? affine : std::nullopt;
}

Tensor channel_constant(std::vector<float> values, int axis, int rank) {
  Shape shape(axis < 0 ? 1 : std::max(rank - 1, 1), 1);
  shape[0] = std::ssize(values);
  return make_tensor(std::move(shape), std::move(values));
}

ChannelAffine absorb_following_maps(
    const Model& model, const MutableIndex& index, Node& node, const ChannelView& view,
    ChannelAffine total, const std::function<bool(const Node&, const ChannelAffine&)>& accepts) {
  while (Node* next = index.sole_consumer(node.output())) {
    const std::optional<ChannelAffine> step = as_channel_affine(model, *next, view);
    if (!step) break;
    ChannelAffine with_next = compose(total, *step);
    if (accepts && !accepts(*next, with_next)) break;
    total = std::move(with_next);
    node.outputs[0] = next->output();
    add_sources(node, *next);
    mark_erased(*next);
  }
  return total;
}

ChannelAffine compose(ChannelAffine first, const ChannelAffine& second) {
  for (size_t c = 0; c < first.scale.size(); ++c) {
    first.scale[c] *= second.scale[c];
    first.shift[c] = first.shift[c] * second.scale[c] + second.shift[c];
  }
  return first;
}

}  // namespace onnxq

#include "graph/layer.h"

#include "core/derived.h"
#include "graph/edit.h"

namespace onnxq {
namespace {

std::string add_replacement(Model& model, const std::string& old_name, Tensor value) {
  const std::string source = user_name(model, old_name);
  std::string name = add_constant(model, source, "_folded", std::move(value));
  model.origins[name] = {source};
  return name;
}

}  // namespace

std::optional<Layer> as_layer(const Model& model, const Node& node) {
  const Tensor* weight = is_weighted(node) ? model.float_constant(node.input(1)) : nullptr;
  if (!weight || weight->size() == 0 || model.constant(node.input(0))) return std::nullopt;
  const bool convolves = node.op.starts_with("Conv");
  const auto groups = node.attribute<int64_t>("group", 1);
  if ((convolves ? weight->rank() < 3 : weight->rank() != 2) || groups < 1 ||
      weight->shape[0] % groups != 0) {
    return std::nullopt;
  }
  Layer layer{.weight = *weight, .groups = static_cast<size_t>(groups)};
  layer.inputs_first = !node.is("Conv") && node.attribute<int64_t>("transB", 0) == 0;
  layer.out_axis = layer.inputs_first ? 1 : 0;
  layer.channel_axis = convolves ? 1 : -1;
  const auto rows = static_cast<size_t>(weight->shape[0]);
  const size_t columns = static_cast<size_t>(weight->shape[1]) * layer.groups;
  layer.in_channels = layer.inputs_first ? rows : columns;
  layer.out_channels = layer.inputs_first ? columns : rows;
  if (node.input(2).empty()) return layer;
  const Tensor* bias = model.float_constant(node.input(2));
  if (!bias || bias->rank() != 1 || bias->size() != layer.out_channels) return std::nullopt;
  layer.bias = *bias;
  return layer;
}

Tensor scaled_weight(const Layer& layer, std::span<const float> out_factors,
                     std::span<const float> in_factors) {
  if (layer.weight.rank() == 2) {
    Derivation scaling{layer.weight};
    scaling.factors[layer.out_axis].assign_range(out_factors);
    scaling.factors[1 - layer.out_axis].assign_range(in_factors);
    return derived(std::move(scaling));
  }
  const TensorBuffer buffer = allocate_tensor(DataType::float32, layer.weight.shape);
  const std::span<const float> from = layer.weight.values<float>();
  const std::span<float> to = buffer.values<float>();
  const size_t kernel_size = layer.kernel_size();
  for_each_kernel(layer, [&](size_t offset, size_t out, size_t in) {
    const float factor =
        (out_factors.empty() ? 1 : out_factors[out]) * (in_factors.empty() ? 1 : in_factors[in]);
    for (size_t i = offset; i < offset + kernel_size; ++i) to[i] = from[i] * factor;
  });
  return buffer.tensor;
}

std::vector<float> bias_values(const Layer& layer) {
  if (!layer.bias) return std::vector<float>(layer.out_channels);
  const std::span<const float> values = layer.bias->values<float>();
  return {values.begin(), values.end()};
}

std::vector<float> bias_after_shift(const Layer& layer, std::span<const float> shift) {
  const std::vector<float> bias = bias_values(layer);
  std::vector<double> sums(bias.begin(), bias.end());
  const Tensor weight_now = computed(layer.weight);
  const std::span<const float> weights = weight_now.values<float>();
  const size_t kernel_size = layer.kernel_size();
  for_each_kernel(layer, [&](size_t offset, size_t out, size_t in) {
    for (const float weight : weights.subspan(offset, kernel_size))
      sums[out] += static_cast<double>(weight) * shift[in];
  });
  return {sums.begin(), sums.end()};
}

NameMap<std::string> tied_weights(const Model& model) {
  NameMap<std::vector<std::string>> copies;
  for (const auto& [name, source] : model.transposed_from) {
    if (model.float_constant(name)) copies[source].push_back(name);
  }
  NameMap<std::string> ties;
  for (auto& [source, names] : copies) {
    if (model.float_constant(source)) names.push_back(source);
    if (names.size() < 2) continue;
    for (const std::string& name : names) ties[name] = source;
  }
  return ties;
}

void replace_weight(Model& model, Node& node, Tensor weight) {
  node.inputs[1] = add_replacement(model, node.inputs[1], std::move(weight));
}

void replace_bias(Model& model, Node& node, std::vector<float> bias) {
  node.inputs.resize(3);
  Tensor value = make_vector(std::move(bias));
  node.inputs[2] =
      node.inputs[2].empty()
          ? add_constant(model, user_name(model, node.inputs[1]), "_bias", std::move(value))
          : add_replacement(model, node.inputs[2], std::move(value));
}

}  // namespace onnxq

#include "analyze/layer_sensitivity.h"

#include <cmath>
#include <ranges>

#include "analyze/sensitivity.h"
#include "numerics/error.h"

namespace onnxq {
namespace {

/// The pair's encoding for the float model's tensor, which may be larger by a factor per channel.
std::optional<Encoding> encoding_in_float_units(const Pair& pair) {
  if (!pair.origin || !pair.encoding || pair.repeats_rounding) return std::nullopt;
  const std::vector<float>& factors = pair.origin->scale;
  if (factors.empty()) return pair.encoding;
  if (pair.encoding->axis) return std::nullopt;
  Encoding encoding{pair.encoding->codes, factors,
                    std::vector(factors.size(), pair.encoding->zero_point())};
  if (factors.size() > 1) encoding.axis = pair.origin->axis;
  for (float& scale : encoding.scales) scale *= pair.encoding->scale();
  return encoding;
}

/// `weight` with the relative errors that the codes have, whatever factors lie between the two.
Tensor with_rounding_errors(const Tensor& weight, const Tensor& reference, const Tensor& restored) {
  const TensorBuffer buffer = allocate_tensor(DataType::float32, weight.shape);
  const std::span<const float> own = weight.values<float>();
  const std::span<const float> exact = reference.values<float>();
  const std::span<const float> rounded = restored.values<float>();
  const std::span<float> result = buffer.values<float>();
  for (size_t i = 0; i < result.size(); ++i)
    result[i] = std::isnormal(exact[i]) ? rounded[i] * (own[i] / exact[i]) : own[i];
  return buffer.tensor;
}

/// Whether another tool quantized tensors that preparing folds away.
bool needs_unfolded_model(const Counterparts& models, const Model& prepared,
                          std::span<const Pair> pairs) {
  const Index index(prepared.graph);
  const auto is_lost = [&](const Pair& pair) {
    return pair.origin && !index.graph_of(pair.label.name);
  };
  const auto is_half = [](const auto& entry) { return entry.second.type == DataType::float16; };
  return std::ranges::any_of(pairs, is_lost) &&
         std::ranges::none_of(models.original.constants, is_half);
}

}  // namespace

std::vector<LayerSensitivity> rank_layers(const Runtime& runtime, const Counterparts& models,
                                          const Model& prepared, std::span<const Pair> pairs,
                                          std::span<const WeightMatch> weights,
                                          const SampleSource& samples) {
  struct Entry {
    LayerSensitivity layer;
    Disturbance weights;
    Disturbance activations;
  };
  std::map<std::string, Entry> by_name;
  const Model& model = needs_unfolded_model(models, prepared, pairs) ? models.original : prepared;
  const Index index(model.graph);
  const NameMap<const Node*> nodes = nodes_by_source(model);
  for (const WeightMatch& match : weights) {
    for (const Node* layer : match.layers) {
      const Node* const* node = lookup(nodes, layer->name);
      if (!node || index.graph_of(**node) != &model.graph) continue;
      const Tensor* own = model.float_constant((*node)->input(weight_slot(**node)));
      const Tensor* weight = own && own->shape == match.reference.shape ? own : &match.reference;
      by_name.try_emplace(layer->name, LayerSensitivity{layer->name, layer->op, match.error.depth})
          .first->second.weights.weights.emplace_back((*node)->name, [&, weight] {
            return with_rounding_errors(*weight, match.reference,
                                        restore(runtime, models.quantized, match.constant).values);
          });
    }
  }
  for (const Pair& pair : pairs) {
    const TensorError& label = pair.label;
    const std::optional<Encoding> encoding = encoding_in_float_units(pair);
    if (!encoding || index.graph_of(label.name) != &model.graph) continue;
    by_name.try_emplace(label.layer, LayerSensitivity{label.layer, label.op, label.depth})
        .first->second.activations.activations.emplace_back(label.name, *encoding);
  }

  // Neighbours tend to suffer on the same samples, which the estimates by group rely on.
  std::vector<Entry> entries(std::from_range, std::views::values(by_name));
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) { return entry.layer.depth; });
  std::vector<Disturbance> disturbances;
  for (const Entry& entry : entries) {
    if (!entry.weights.weights.empty()) disturbances.push_back(entry.weights);
    if (!entry.activations.activations.empty()) disturbances.push_back(entry.activations);
  }
  const std::vector<double> noises = measure_sensitivity(runtime, model, disturbances, samples);
  std::vector<LayerSensitivity> layers;
  auto noise = noises.begin();
  for (const Entry& entry : entries) {
    LayerSensitivity& layer = layers.emplace_back(entry.layer);
    double total = 0;
    const auto take = [&] {
      total += *noise;
      return sqnr_db({1, *noise++});
    };
    if (!entry.weights.weights.empty()) layer.weights_sqnr_db = take();
    if (!entry.activations.activations.empty()) layer.activations_sqnr_db = take();
    layer.sqnr_db = sqnr_db({1, total});
  }
  std::ranges::stable_sort(layers, {}, &LayerSensitivity::sqnr_db);
  return layers;
}

}  // namespace onnxq

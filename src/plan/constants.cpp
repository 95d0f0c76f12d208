#include "plan/constants.h"

#include "graph/layer.h"

namespace onnxq {
namespace {

Encoding weight_encoding(const Tensor& weight, Codes codes, std::optional<int> axis) {
  return symmetric_encoding(measure_ranges(weight, axis).channels, codes, axis);
}

}  // namespace

std::map<size_t, Encoding> encode_constants(const Survey& survey, const Node& node,
                                            const Plan& plan) {
  const Target& target = survey.options.target;
  const Behavior& behavior = survey.behavior(node);
  std::map<size_t, Encoding> encodings;
  if (const std::optional<Layer> layer = as_layer(survey.model, node)) {
    // A depthwise Conv has a kernel of its own, which widens before it adds.
    const Codes codes = layer->is_depthwise() ? target.weights : target.product_weights;
    Encoding& weight = encodings[1] = weight_encoding(layer->weight, codes, layer->out_axis);
    const float input_scale = plan.activations.at(node.input(0)).encoding.scale();
    make_room_for_bias(weight, input_scale, bias_values(*layer));
    if (layer->bias) encodings[2] = bias_encoding(weight, input_scale);
    return encodings;
  }
  for (const size_t slot : behavior.data) {
    const Tensor* constant = survey.model.float_constant(node.input(slot));
    if (!constant) continue;
    // Integer kernels take a scale per column only for a plain matrix on the right, and any other
    // constant in the activations' type.
    encodings[slot] = behavior.role == Role::layer && slot == 1
                          ? weight_encoding(*constant, target.product_weights, std::nullopt)
                          : affine_encoding(measure_ranges(*constant).whole(), target.activations);
  }
  return encodings;
}

std::map<size_t, Encoding> encode_stored_weight(const Survey& survey, const Node& node,
                                                Storage storage) {
  if (storage == Storage::by_row) {
    return {{0, weight_encoding(*survey.model.constant(node.input(0)),
                                survey.options.target.weights, 0)}};
  }
  const size_t slot = survey.model.constant(node.input(1)) ? 1 : 0;
  const Tensor* weight = survey.model.float_constant(node.input(slot));
  if (storage == Storage::untouched || !weight || weight->size() == 0 ||
      (slot == 0 && node.is_any({"Conv", "ConvTranspose"})))
    return {};
  std::optional<int> axis;
  if (const std::optional<Layer> layer = as_layer(survey.model, node)) {
    axis = storage == Storage::by_input_channel ? 1 - layer->out_axis : layer->out_axis;
  } else if (weight->rank() >= 2) {
    axis = node.is("Conv") || slot == 0 ? 0 : weight->rank() - 1;
  }
  return {{slot, weight_encoding(*weight, survey.options.target.weights, axis)}};
}

}  // namespace onnxq

#include "plan/constants.h"

#include <cmath>
#include <limits>

#include "core/text.h"
#include "graph/layer.h"
#include "plan/style.h"
#include "policy/policy.h"

namespace onnxq {
namespace {

/// What the reader of a constant demands of its encoding.
struct Demands {
  std::optional<int> axis;  ///< The one along which it can take scales.
  bool sums_byte_products = false;
  std::optional<DataType> type;
  std::optional<bool> symmetric;
  int64_t block_size = 0;
};

Encoding encode_input(const Survey& survey, const Node& node, size_t slot, const Demands& demands) {
  const Scheme& scheme = survey.scheme;
  const std::string& name = node.input(slot);
  const TensorOverride* found = constant_override(survey.model, scheme, name);
  const TensorOverride chosen = found ? *found : TensorOverride();
  Style style{.type = chosen.type.value_or(demands.type.value_or(scheme.weight_type)),
              .least_range = scheme.least_range};
  const bool has_one_scale = chosen.per_tensor || chosen.range || chosen.scales.size() == 1;
  if (chosen.axis || chosen.scales.size() > 1 || (scheme.per_channel && !has_one_scale))
    style.axis = demands.axis;
  // An override that asks for another width gets scales by channel.
  if (style.axis && demands.type && bit_width(style.type) == bit_width(*demands.type))
    style.block_size = demands.block_size;
  const bool is_signed = full_range(style.type).lowest < 0;
  style.symmetric = chosen.symmetric.value_or(demands.symmetric.value_or(
      scheme.symmetric_weights.value_or(style.block_size == 0 && (is_signed || style.axis))));
  style.reduced = chosen.reduce_range.value_or(
      scheme.reduce_range ||
      (scheme.avoids_saturation && demands.sums_byte_products && style.type == DataType::int8));
  return encode_constant(user_name(survey.model, name), *survey.model.constant(name), style, found);
}

bool needs_scales_by_row(const Tensor& table) {
  if (static_cast<size_t>(table.shape[0]) * kPolicy.fewest_per_scale <= table.size()) return true;
  TensorRanges rows = measure_ranges(table, 0);
  const double widest = rows.whole().magnitude();
  std::erase(rows.channels, Range());
  double noise = 0;
  for (const Range row : rows.channels) noise += std::pow(widest / row.magnitude(), 2);
  return noise > kPolicy.most_noise_from_sharing * static_cast<double>(rows.channels.size());
}

/// The axis whose scales leave the least rounding noise, among those that need few of them.
int quietest_axis(const Tensor& weight) {
  std::vector<double> noise(weight.rank(), std::numeric_limits<double>::infinity());
  for (int axis = 0; axis < weight.rank(); ++axis) {
    const auto scales = static_cast<size_t>(weight.shape[axis]);
    if (scales * kPolicy.fewest_per_scale > weight.size()) continue;
    noise[axis] = 0;
    for (const Range range : measure_ranges(weight, axis).channels)
      noise[axis] += std::pow(range.magnitude(), 2) / static_cast<double>(scales);
  }
  return static_cast<int>(std::ranges::min_element(noise) - noise.begin());
}

int holder_axis(const Survey& survey, const Node& node, size_t slot) {
  const Tensor& weight = *survey.model.constant(node.input(slot));
  const std::optional<int> axis = survey.behavior(node).channel_axis;
  if (!axis) return quietest_axis(weight);
  return *axis < 0 ? *axis + weight.rank() : *axis;
}

Demands layer_demands(const Survey& survey, const Node& node, bool reads_bytes) {
  const std::optional<Layer> layer = as_layer(survey.model, node);
  // A depthwise Conv has a kernel of its own, which widens before it adds.
  Demands demands{.sums_byte_products = reads_bytes && !(layer && layer->is_depthwise())};
  // Kernels take a scale per column only for a plain matrix, and a ConvTranspose's axis spans one
  // group.
  if (layer && !(node.is("ConvTranspose") && layer->groups > 1)) demands.axis = layer->out_axis;
  return demands;
}

/// The weight that a float layer has, if it has one: the right operand, else a product's left one.
std::vector<size_t> weight_slots(const Survey& survey, const Node& node) {
  if (survey.behavior(node).role != Role::layer) return survey.behavior(node).data;
  const size_t slot = survey.model.constant(node.input(1)) ? 1 : 0;
  const Tensor* weight = survey.model.float_constant(node.input(slot));
  if (!weight || weight->size() == 0 || (slot == 0 && node.op.starts_with("Conv"))) return {};
  return {slot};
}

std::optional<int> storage_axis(const Survey& survey, const Node& node, size_t slot,
                                Storage storage) {
  if (const std::optional<int> axis = chosen_axis(survey, node, slot)) return axis;
  if (const std::optional<Layer> layer = as_layer(survey.model, node))
    return storage == Storage::by_input_channel || (layer->inputs_first && layer->groups > 1)
               ? 1 - layer->out_axis
               : layer->out_axis;
  if (survey.behavior(node).role == Role::holder) return holder_axis(survey, node, slot);
  const int rank = survey.model.constant(node.input(slot))->rank();
  if (rank < 2) return std::nullopt;
  return node.is("Conv") || slot == 0 ? 0 : rank - 1;
}

Restore choose_restore(const Survey& survey, const Node& node, Storage storage) {
  const Scheme& scheme = survey.scheme;
  if (!scheme.target.folds_constants) return Restore::dequantize;
  // The runtime fails to load a product whose DequantizeLinear reads codes of an outer graph.
  const Index& index = survey.index;
  const auto is_elsewhere = [&](const Node* other) {
    return index.graph_of(*other) != index.graph_of(node);
  };
  if (index.graph_of(node) != &survey.model.graph &&
      (std::ranges::any_of(index.consumers(node.input(1)), is_elsewhere) ||
       survey.tied_weights.contains(node.input(1))))
    return Restore::at_load;
  if (storage == Storage::by_chosen_axis) return Restore::dequantize;
  // Behind DequantizeLinear, the runtime restores a weight on every run, cannot pack an LSTM's, and
  // might give the layer an integer kernel after all: from 1.26 it does so to any MatMul.
  const bool at_load = scheme.is_weights_only() ? scheme.fold_at_load
                                                : survey.options.departures.restores_all_at_load ||
                                                      !node.is("ConvTranspose");
  return at_load ? Restore::at_load : Restore::dequantize;
}

int block_size_of(const Scheme& scheme) {
  return scheme.block_size != 0 ? scheme.block_size : scheme.target.block_sizes.front();
}

/// Without a `layer`, for experts, whose weights are [experts, out, in].
Demands block_demands(const Scheme& scheme, Form form, const std::optional<Layer>& layer) {
  Demands demands{.axis = layer ? 1 - layer->out_axis : 2, .block_size = block_size_of(scheme)};
  const DataType usual = row_of(form).weights;
  demands.type = bit_width(usual) == bit_width(scheme.weight_type) && bit_width(usual) < 8
                     ? scheme.weight_type
                     : usual;
  if (bit_width(usual) == 8 || !layer) demands.symmetric = true;
  return demands;
}

}  // namespace

Form block_form(const Survey& survey, const Node& node) {
  const Target& target = survey.scheme.target;
  Form form = survey.form_of(node);
  // A lookup reads the same codes, and nothing makes up for its errors.
  if (form == Form::blocks4 && survey.tied_weights.contains(node.input(1)) &&
      find_kernel(target, Form::blocks8, node))
    form = Form::blocks8;
  if (!has_blocks(form) || !obstacle_to(target, form, survey.model, node).empty())
    return Form::stored;
  if (!is_weighted(node)) {
    const auto has_whole_blocks = [&](size_t slot) {
      return survey.model.constant(node.input(slot))->shape.back() % block_size_of(survey.scheme) ==
             0;
    };
    return std::ranges::all_of(survey.behavior(node).data, has_whole_blocks) ? form : Form::stored;
  }
  const Layer layer = *as_layer(survey.model, node);
  const bool is_ragged =
      layer.in_channels % block_size_of(survey.scheme) != 0 || layer.out_channels % 2 != 0;
  return target.whole_blocks && is_ragged ? Form::stored : form;
}

const TensorOverride* constant_override(const Model& model, const Scheme& scheme,
                                        const std::string& name) {
  const TensorOverride* own = lookup(scheme.overrides, name);
  return own ? own : lookup(scheme.overrides, user_name(model, name));
}

std::optional<int> chosen_axis(const Survey& survey, const Node& node, size_t slot) {
  const std::string& name = node.input(slot);
  const TensorOverride* chosen = constant_override(survey.model, survey.scheme, name);
  const int* axis =
      chosen && chosen->axis ? &*chosen->axis : lookup(survey.scheme.channel_axes, user_name(node));
  if (!axis) return std::nullopt;
  const Tensor& weight = *survey.model.constant(name);
  if (*axis < -weight.rank() || *axis >= weight.rank()) {
    fail_usage("axis {} was chosen for {}, whose shape is {}; choose one that it has", *axis,
               quote(user_name(survey.model, name)), format_shape(weight.shape));
  }
  return *axis < 0 ? *axis + weight.rank() : *axis;
}

std::map<size_t, Encoding> encode_constants(const Survey& survey, const Node& node,
                                            const Plan& plan) {
  const Model& model = survey.model;
  const Behavior& behavior = survey.behavior(node);
  const Encoding* input = nullptr;
  for (const size_t slot : behavior.data) {
    const ActivationPlan* activation = lookup(plan.activations, node.input(slot));
    const Encoding* converted = lookup(plan.of(node).converted_inputs, slot);
    if (activation && !input) input = converted ? converted : &activation->encoding;
  }
  const DataType input_type = survey.scheme.target.mixes_widths() && behavior.role != Role::layer
                                  ? survey.activation_type(node.output())
                              : input ? input->codes.type
                                      : survey.scheme.activation_type;
  std::map<size_t, Encoding> encodings;
  for (const size_t slot : behavior.data) {
    if (!model.float_constant(node.input(slot))) continue;
    Demands demands{.type = input_type, .symmetric = survey.scheme.symmetric_activations};
    if (slot == 1 && behavior.role == Role::layer)
      demands = layer_demands(survey, node, bit_width(input_type) == 8);
    if (slot == 1 && behavior.normalizes) demands = {.axis = chosen_axis(survey, node, slot)};
    if (slot == 1 && (behavior.normalizes || node.is("PRelu")) &&
        survey.scheme.target.mixes_widths())
      demands = {.type = DataType::uint8, .symmetric = false};
    encodings[slot] = encode_input(survey, node, slot, demands);
  }
  if (!input || !encodings.contains(1) || !(behavior.normalizes || as_layer(model, node)))
    return encodings;
  // A float bias needs room too, since the runtime converts it.
  const Tensor* bias = model.float_constant(node.input(2));
  make_room_for_bias(encodings[1], input->scale(),
                     bias ? bias->values<float>() : std::span<const float>());
  if (bias && !survey.scheme.float_bias) encodings[2] = bias_encoding(encodings[1], input->scale());
  return encodings;
}

std::map<size_t, Encoding> encode_dynamic_weights(const Survey& survey, const Node& node) {
  if (is_weighted(node))
    return {{1, encode_input(survey, node, 1, layer_demands(survey, node, true))}};
  std::map<size_t, Encoding> encodings;
  if (node.op == "EmbedLayerNormalization") {
    // The three tables, then the norm's scale and shift.
    for (size_t slot = 2; slot <= 6; ++slot) {
      if (!node.input(slot).empty())
        encodings[slot] = encode_input(survey, node, slot, {.symmetric = false});
    }
    return encodings;
  }
  for (const size_t slot : survey.behavior(node).data) {
    encodings[slot] = encode_input(
        survey, node, slot,
        {.axis = holder_axis(survey, node, slot), .sums_byte_products = true, .symmetric = true});
  }
  return encodings;
}

NodePlan store_weights(const Survey& survey, const Node& node, const Objection& objection) {
  const Scheme& scheme = survey.scheme;
  NodePlan decision{.reason = objection.reason, .is_refused = objection.is_circumstantial};
  // One kind of target would take a lone DequantizeLinear for half of an integer layer. The other
  // would store the rounded weight in 16 bits all the same.
  const Target& target = scheme.target;
  if (objection.storage == Storage::untouched ||
      (scheme.is_calibrated() &&
       (target.only_dequantizes_weights || target.runs_floats_in_float16)))
    return decision;
  if (objection.storage == Storage::by_row &&
      !constant_override(survey.model, scheme, node.input(0))) {
    const Tensor& table = *survey.model.constant(node.input(0));
    Style style{.type = DataType::int8, .symmetric = true};
    if (needs_scales_by_row(table) || survey.tied_weights.contains(node.input(0))) style.axis = 0;
    decision.constants[0] = encode_constant("", table, style, nullptr);
    decision.restore =
        scheme.target.only_dequantizes_weights ? Restore::dequantize : Restore::after_gather;
    // A tied table must stay codes, to be stored once with a head's blocks.
    if (find_kernel(scheme.target, Form::stored, node) &&
        !survey.tied_weights.contains(node.input(0)) &&
        !obstacle_to(scheme.target, Form::stored, survey.model, node).empty())
      decision.restore = Restore::at_load;
    return decision;
  }
  decision.restore = choose_restore(survey, node, objection.storage);
  const Form form = block_form(survey, node);
  for (const size_t slot : weight_slots(survey, node)) {
    Demands demands{.axis = storage_axis(survey, node, slot, objection.storage)};
    if (has_blocks(form)) {
      demands = block_demands(scheme, form, as_layer(survey.model, node));
    } else if (scheme.block_size != 0 ||
               (bit_width(scheme.weight_type) == 4 && scheme.is_calibrated())) {
      demands = {.axis = demands.axis, .type = DataType::int8, .symmetric = true};
    }
    const Encoding& encoding = decision.constants[slot] = encode_input(survey, node, slot, demands);
    // Few runtimes can cast 4 bits.
    if (bit_width(encoding.codes.type) == 4) decision.restore = Restore::dequantize;
    if (encoding.block_size != 0 && scheme.target.has_contrib_operators &&
        !scheme.dequantizes_weights)
      decision.restore = Restore::in_kernel;
  }
  return decision;
}

}  // namespace onnxq

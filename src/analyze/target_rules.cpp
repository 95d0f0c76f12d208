#include "analyze/target_rules.h"

#include <cmath>

#include "analyze/model_form.h"
#include "emit/pad_channel_maps.h"
#include "graph/flow.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "plan/operators.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

/// One node, with the questions that rules ask about its surroundings.
struct Site {
  const Model& model;
  const Target& target;
  const Index& index;
  const NameSet& varying;  ///< The tensors that are computed from an input's values.
  const Node& node;

  bool is_pair_node() const { return is_quantize(node) || is_dequantize(node); }
  bool is_on_activation() const { return is_pair_node() && varying.contains(node.input(0)); }
  bool is_on_constant() const { return is_dequantize(node) && !varying.contains(node.input(0)); }
  DataType type() const { return code_type(model, node); }
  std::optional<Encoding> own() const {
    return is_pair_node() ? read_encoding(model, node) : std::nullopt;
  }

  const Node* dequantizer(size_t slot) const {
    const Node* source = index.producer(node.input(slot));
    return source && is_dequantize(*source) ? source : nullptr;
  }
  std::optional<Encoding> input(size_t slot) const {
    return dequantizer(slot) ? read_encoding(model, *dequantizer(slot)) : std::nullopt;
  }
  const Tensor* codes(size_t slot) const {
    return dequantizer(slot) ? model.constant(dequantizer(slot)->input(0)) : nullptr;
  }
  const Node* quantizer(const std::string& name) const {
    const auto readers = index.consumers(name);
    const auto found = std::ranges::find_if(readers, [](const Node* n) { return is_quantize(*n); });
    return found == readers.end() ? nullptr : *found;
  }
  std::optional<Encoding> output() const {
    const Node* sink = quantizer(node.output());
    return sink ? read_encoding(model, *sink) : std::nullopt;
  }
  bool is_coded_layer() const {
    return node.is_any({"Conv", "ConvTranspose", "Gemm", "MatMul"}) && dequantizer(0) &&
           dequantizer(1);
  }
  bool is_float(const std::string& name) const {
    return model.type_of(name).element == DataType::float32;
  }
};

bool has_bad_scale(const Site& at) {
  return at.own() && !std::ranges::all_of(at.own()->scales, [](float scale) {
           return scale > 0 && std::isfinite(scale);
         });
}

bool has_foreign_activation_type(const Site& at) {
  return is_quantize(at.node) && at.is_on_activation() &&
         !std::ranges::contains(at.target.activation_types, at.type());
}

bool has_foreign_constant_type(const Site& at) {
  if (!at.is_on_constant()) return false;
  if (at.type() == DataType::int32) return at.target.only_dequantizes_weights;
  return !std::ranges::contains(at.target.weight_types, at.type()) &&
         !std::ranges::contains(at.target.activation_types, at.type());
}

bool has_foreign_block_size(const Site& at) {
  const auto size = at.is_pair_node() ? at.node.attribute<int64_t>("block_size", 0) : 0;
  return size != 0 && !std::ranges::contains(at.target.block_sizes, size);
}

bool scales_activation_by_channel(const Site& at) {
  if (!is_dequantize(at.node) || !at.is_on_activation() || !at.own() || !at.own()->axis)
    return false;
  const auto is_grouped = [](const Node* reader) {
    return reader->attribute<int64_t>("group", 1) > 1;
  };
  return at.target.name != TargetName::openvino ||
         !std::ranges::all_of(at.index.consumers(at.node.output()), is_grouped);
}

bool scales_weight_on_wrong_axis(const Site& at) {
  const std::optional<Encoding> weight = at.is_coded_layer() ? at.input(1) : std::nullopt;
  const std::optional<int> rank = weight ? at.model.rank_of(at.node.input(1)) : std::nullopt;
  if (!rank || *rank == 0 || !weight->axis) return false;
  const bool is_first = at.node.is("Conv") || at.node.attribute<int64_t>("transB", 0) != 0;
  return (*weight->axis + *rank) % *rank != (is_first ? 0 : at.node.is("MatMul") ? *rank - 1 : 1);
}

bool has_wrong_bias_scale(const Site& at) {
  if (!at.is_coded_layer() || !at.input(0) || !at.input(1) || !at.input(2)) return false;
  const std::vector<float> weights = at.input(1)->scales;
  const std::vector<float> biases = at.input(2)->scales;
  const float factor = at.input(0)->scale();
  for (size_t c = 0; c < std::max(weights.size(), biases.size()); ++c) {
    const float wanted = factor * weights[c % weights.size()];
    if (std::abs(biases[c % biases.size()] - wanted) > 1e-3F * wanted) return true;
  }
  return false;
}

bool can_saturate(const Site& at) {
  const Node& node = at.node;
  const Tensor* weight = nullptr;
  if (at.is_coded_layer() && bit_width(code_type(at.model, *at.dequantizer(0))) == 8)
    weight = at.codes(1);
  if (is_one_of(node.op, {"QLinearConv", "QLinearMatMul", "QGemm"}))
    weight = at.model.constant(node.input(3));
  if (is_one_of(node.op, {"MatMulInteger", "QAttention", "DynamicQuantizeLSTM"}))
    weight = at.model.constant(node.input(1));
  if (!weight || weight->type != DataType::int8) return false;
  const bool is_depthwise = weight->rank() > 2 && weight->shape[1] == 1 && weight->shape[0] > 1 &&
                            node.attribute<int64_t>("group", 1) == weight->shape[0];
  return !is_depthwise && std::ranges::any_of(weight->values<int8_t>(),
                                              [](int8_t code) { return std::abs(code) > 64; });
}

bool shares_signed_activation(const Site& at) {
  if (!is_quantize(at.node) || !at.is_on_activation() || at.type() != DataType::int8) return false;
  size_t readers = 0;
  for (const Node* step : at.index.consumers(at.node.output()))
    readers += is_dequantize(*step) ? at.index.consumers(step->output()).size() : 0;
  return readers > 1;
}

bool lacks_byte_kernel(const Site& at) {
  return at.is_coded_layer() && (bit_width(code_type(at.model, *at.dequantizer(0))) != 8 ||
                                 bit_width(code_type(at.model, *at.dequantizer(1))) != 8);
}

bool lacks_output_pair(const Site& at) {
  if (!at.node.is("Conv") || !at.is_coded_layer()) return false;
  const auto readers = at.index.consumers(at.node.output());
  const Node* reader = readers.size() == 1 ? readers.front() : nullptr;
  if (!reader || !reader->is_any({"Relu", "Clip"})) return !reader || !is_quantize(*reader);
  const Node* sink = at.index.sole_consumer(reader->output());
  const auto encoding = sink && is_quantize(*sink) ? read_encoding(at.model, *sink) : std::nullopt;
  const Behavior clamp = behavior_of(at.model, *reader);
  return !encoding || encoding->code_of(clamp.lower) != encoding->codes.lowest ||
         encoding->code_of(clamp.upper) != encoding->codes.highest;
}

bool has_uneven_zero_points(const Site& at) {
  return at.node.is("Conv") && at.is_coded_layer() && at.input(1) &&
         std::ranges::min(at.input(1)->zero_points) != std::ranges::max(at.input(1)->zero_points);
}

bool scales_addend_by_channel(const Site& at) {
  return at.node.is_any({"Add", "Mul"}) && at.input(0) && at.input(1) && at.output() &&
         (at.input(0)->axis || at.input(1)->axis);
}

bool is_dilated_pool(const Site& at) {
  return at.node.is("AveragePool") && at.node.attributes.contains("dilations") && at.input(0) &&
         at.output();
}

bool is_foreign_operator(const Site& at) {
  const Target& target = at.target;
  if (at.node.op == "MatMulNBits")
    return !target.has_contrib_operators || !has_form(target, Form::blocks4);
  const bool reads_codes = is_integer_operator(at.node) || at.node.is("DynamicQuantizeLinear");
  return reads_codes && !(target.has_integer_operators &&
                          (at.node.domain.empty() || target.has_contrib_operators));
}

bool is_contrib_operator(const Site& at) {
  return at.node.domain == "com.microsoft" && !is_foreign_operator(at);
}

/// What is computed from constants and fixed sizes alone is folded before the target sees it.
bool is_missing_operator(const Site& at) {
  return at.target.lacks(at.model, at.node) &&
         std::ranges::any_of(at.node.outputs,
                             [&](const std::string& name) { return at.varying.contains(name); });
}

bool reads_codes_itself(const Site& at) {
  return !at.is_pair_node() && std::ranges::any_of(at.node.inputs, [&](const std::string& name) {
    const Tensor* constant = at.model.constant(name);
    return constant && std::ranges::contains(at.target.weight_types, constant->type);
  });
}

bool has_ragged_blocks(const Site& at) {
  const Tensor* codes = at.is_on_constant() ? at.model.constant(at.node.input(0)) : nullptr;
  const auto size = at.node.attribute<int64_t>("block_size", 0);
  if (!codes || size <= 0 || codes->rank() == 0) return false;
  const int64_t axis =
      (at.node.attribute<int64_t>("axis", 1) % codes->rank() + codes->rank()) % codes->rank();
  return codes->shape[axis] % size != 0 || codes->shape.back() % 2 != 0;
}

bool has_zero_point(const Site& at) {
  const Tensor* zero_point = at.is_pair_node() ? at.model.constant(at.node.input(2)) : nullptr;
  return zero_point &&
         std::ranges::any_of(zero_point->bytes(), [](std::byte b) { return b != std::byte{0}; });
}

bool splits_a_fusion(const Site& at) {
  const Node* sink = at.node.is("Conv") ? at.index.sole_consumer(at.node.output()) : nullptr;
  const Node* back = sink && is_quantize(*sink) ? at.index.sole_consumer(sink->output()) : nullptr;
  const Node* next = back ? at.index.sole_consumer(back->output()) : nullptr;
  return next && next->is_any({"BatchNormalization", "Relu"});
}

bool stays_float(const Site& at) {
  if (at.is_pair_node() || at.node.is_any({"Cast", "Shape", "Size"})) return false;
  const auto is_live = [&](const std::string& name) {
    return at.is_float(name) && at.varying.contains(name);
  };
  for (size_t slot = 0; slot < at.node.inputs.size(); ++slot) {
    if (is_live(at.node.input(slot)) && !at.dequantizer(slot)) return true;
  }
  return std::ranges::any_of(at.node.outputs, [&](const std::string& name) {
    return is_live(name) && !at.index.consumers(name).empty() && !at.quantizer(name);
  });
}

bool has_asymmetric_signed_weight(const Site& at) {
  return at.is_on_constant() && at.type() == DataType::int8 && has_zero_point(at);
}

bool has_wide_right_operand(const Site& at) {
  return at.is_coded_layer() && at.input(1) && bit_width(at.input(1)->codes.type) > 8;
}

bool mixes_widths(const Site& at) {
  const std::optional<Encoding> output = at.is_pair_node() ? std::nullopt : at.output();
  for (size_t slot = 0; output && slot < (at.is_coded_layer() ? 1 : at.node.inputs.size());
       ++slot) {
    if (at.input(slot) && !at.codes(slot) && at.input(slot)->codes.type != output->codes.type)
      return true;
  }
  return false;
}

bool has_signed_gain(const Site& at) {
  return at.node.is_any({"BatchNormalization", "LayerNormalization"}) && at.input(1) &&
         at.input(1)->codes.lowest < 0;
}

bool has_too_many_axes(const Site& at) {
  return !at.is_pair_node() && at.varying.contains(at.node.output()) &&
         at.model.rank_of(at.node.output()) > 5;
}

bool has_free_wide_output(const Site& at) {
  const auto output = at.node.is_any({"Sigmoid", "Tanh"}) ? at.output() : std::nullopt;
  if (!output || bit_width(output->codes.type) != 16) return false;
  const bool is_unsigned = output->codes.lowest == 0;
  const bool is_sigmoid = at.node.is("Sigmoid");
  return output->scale() != (is_unsigned && is_sigmoid ? 0x1p-16F : 0x1p-15F) ||
         output->zero_point() != (is_unsigned && !is_sigmoid ? 32768 : 0);
}

bool has_narrow_range(const Site& at) {
  return is_quantize(at.node) && at.own() &&
         at.own()->range().width() < 0.99F * at.target.least_range;
}

bool mixes_concat_scales(const Site& at) {
  for (size_t slot = 1; at.node.is("Concat") && at.input(0) && slot < at.node.inputs.size();
       ++slot) {
    if (at.input(slot) && at.input(slot) != at.input(0)) return true;
  }
  return false;
}

bool is_too_wide(const Site& at) {
  return std::ranges::contains(at.target.narrow_operators, at.node.op) && at.input(0) &&
         bit_width(at.input(0)->codes.type) > 8;
}

bool rescales_scattered_codes(const Site& at) {
  return at.node.is("ScatterElements") && at.output() &&
         (at.input(0) != at.output() || at.input(2) != at.output());
}

/// QNN's provider divides a 1 that it stores with the input's scale.
bool rounds_its_numerator(const Site& at) {
  const std::optional<Encoding> input = at.node.is("Reciprocal") ? at.input(0) : std::nullopt;
  if (!input) return false;
  const auto steps = static_cast<float>(input->code_of(1) - input->zero_point());
  return std::abs((steps * input->scale()) - 1) > 0.02F;
}

bool is_large_wide_map(const Site& at) {
  const std::optional<Encoding> input =
      is_large_channel_map(at.model, at.node) ? at.input(0) : std::nullopt;
  return input && bit_width(input->codes.type) == 16;
}

bool omits_zero_point(const Site& at) { return at.is_pair_node() && at.node.input(2).empty(); }

bool has_centred_weight(const Site& at) {
  const std::optional<Encoding> weight = at.is_coded_layer() ? at.input(1) : std::nullopt;
  if (!weight || at.varying.contains(at.node.input(1))) return false;
  const int32_t centre = weight->codes.lowest == 0 ? 128 : 0;
  return std::ranges::all_of(weight->zero_points, [&](int32_t code) { return code == centre; });
}

bool has_other_scale_than_its_codes(const Site& at) {
  const Node* source = is_dequantize(at.node) ? at.index.producer(at.node.input(0)) : nullptr;
  return source && is_quantize(*source) && read_encoding(at.model, *source) != at.own();
}

/// Whether the node's result goes into a Q, at once or by way of a clamp.
bool ends_in_codes(const Site& at) {
  const Node* next = at.index.sole_consumer(at.node.output());
  return at.quantizer(next && next->is_any({"Relu", "Clip"}) ? next->output() : at.node.output());
}

bool shares_input_with_float_node(const Site& at) {
  if (!at.is_coded_layer() || !ends_in_codes(at)) return false;
  return std::ranges::any_of(at.index.consumers(at.node.input(0)), [&](const Node* reader) {
    const Site other{at.model, at.target, at.index, at.varying, *reader};
    return !ends_in_codes(other) || (is_weighted(*reader) && !other.is_coded_layer());
  });
}

bool multiplies_coded_sequence_input(const Site& at) {
  const Node* first = at.node.is("MatMul") && at.is_coded_layer()
                          ? at.index.producer(at.dequantizer(0)->input(0))
                          : nullptr;
  return first && is_quantize(*first) && !at.index.producer(first->input(0)) &&
         at.model.rank_of(first->input(0)) == 3;
}

bool rescales_average(const Site& at) {
  return at.node.is_any({"AveragePool", "GlobalAveragePool"}) && at.input(0) && at.output() &&
         at.input(0) != at.output();
}

struct Rule {
  bool applies;
  bool (*is_broken)(const Site&);
  std::string_view text;
};

std::vector<Rule> rules_of(const Target& target) {
  const bool fuses = target.fuses_between_pairs;
  const bool everything = target.coverage == Coverage::everything;
  return {
      {true, has_bad_scale, "scales must be positive and finite"},
      {true, has_foreign_activation_type, "the target lacks this type of activation"},
      {true, has_foreign_constant_type, "the target cannot dequantize a constant of this type"},
      {true, has_foreign_block_size, "the target lacks this block size"},
      {true, scales_activation_by_channel, "an activation must have one scale"},
      {true, scales_weight_on_wrong_axis, "a weight's scales must lie along its output channels"},
      {true, has_wrong_bias_scale,
       "a bias's scale must be the input's times the weight's, or the result is silently wrong"},
      {target.saturates, can_saturate,
       "int8 weights beyond 64 can saturate on x86 CPUs without VNNI"},
      {target.rewrites_signed_activations, shares_signed_activation,
       "on x86, an int8 activation with two consumers leaves them in float; use uint8"},
      {fuses, lacks_byte_kernel, "a layer runs in float unless both its operands have 8 bits"},
      {fuses, lacks_output_pair,
       "a Conv runs in float unless one Q, within any Relu or Clip, is all that reads it"},
      {fuses, has_uneven_zero_points, "a Conv fails to run if its weight's zero points differ"},
      {fuses, scales_addend_by_channel, "an Add or Mul fails to load with scales by channel"},
      {fuses, is_dilated_pool, "a quantized AveragePool fails to load if it has `dilations`"},
      {true, is_foreign_operator,
       "the target has no kernel for this integer operator, or only a slow one"},
      {target.has_integer_operators && !target.has_contrib_operators, is_contrib_operator,
       "the target has only ONNX's standard operators"},
      {target.lacks != nullptr, is_missing_operator,
       "the target lacks this operator, or one of its settings"},
      {target.format == Format::qlinear, [](const Site& at) { return at.is_coded_layer(); },
       "the target fuses no Q/DQ pairs, and needs QLinearConv"},
      {target.form != Form::integer,
       [](const Site& at) { return is_quantize(at.node) && at.is_on_activation(); },
       "the target has no kernels for quantized activations"},
      {target.only_dequantizes_weights, reads_codes_itself,
       "only DequantizeLinear may read a constant's codes"},
      {target.whole_blocks, has_ragged_blocks,
       "blocks must be full, and a row must have an even number of 4-bit codes"},
      {target.symmetric_only, has_zero_point, "zero points must be 0"},
      {target.coverage == Coverage::layer_inputs, splits_a_fusion,
       "a pair between a Conv and its BatchNormalization or Relu stops their fusion"},
      {target.static_graph, [](const Site& at) { return !at.node.subgraphs.empty(); },
       "the target has no If, Loop or Scan"},
      {everything, stays_float, "an operator that is not quantized falls back to the CPU"},
      {everything, [](const Site& at) { return at.node.is("Erf"); }, "GELU must be one operator"},
      {everything, has_asymmetric_signed_weight, "signed weights must be symmetric"},
      {target.mixes_widths(), has_wide_right_operand, "a layer's second operand must have 8 bits"},
      {target.mixes_widths(), mixes_widths, "an operator's activations must all have one type"},
      {target.mixes_widths(), has_signed_gain,
       "the scale of a BatchNormalization or LayerNormalization must be unsigned"},
      {target.mixes_widths(), has_too_many_axes, "the target takes five axes at most"},
      {target.fixed_wide_outputs, has_free_wide_output,
       "a 16-bit Sigmoid or Tanh must have the target's own output scale"},
      {target.least_range > 0, has_narrow_range, "a range is narrower than the target allows"},
      {target.shares_concat_scale, mixes_concat_scales, "a Concat's inputs must share one scale"},
      {target.mixes_widths(), is_too_wide, "the target has this operator only in 8 bits"},
      {target.mixes_widths(), rounds_its_numerator,
       "a Reciprocal is silently wrong unless its input has a code for 1; use Div"},
      {target.mixes_widths(), is_large_wide_map,
       "a 16-bit depthwise Conv of one tap and over 256 channels crashes the compiler"},
      {target.shares_scatter_scale, rescales_scattered_codes,
       "a scatter's data, updates and output must share one scale, or it is silently wrong"},
      {target.needs_zero_points, omits_zero_point, "each Q and DQ must give its zero point"},
      {target.rounds_centred_weights_again, has_centred_weight,
       "a weight whose zero points are all the middle code is rounded a second time"},
      {target.needs_pairs_of_its_own, has_other_scale_than_its_codes,
       "a DQ must have its Q's scale and zero point, or the result is silently wrong"},
      {target.needs_pairs_of_its_own, shares_input_with_float_node,
       "an integer layer cannot read the same DQ as a float node"},
      {target.name == TargetName::rknn, multiplies_coded_sequence_input,
       "the toolkit hangs on an integer MatMul of an input with three axes"},
      {target.averages_keep_encoding, rescales_average,
       "an average is rounded with its input's scale, not with its own"},
  };
}

}  // namespace

std::vector<Violation> check_target(const Model& model, const Target& target) {
  std::vector<Violation> violations;
  NameSet inputs;
  Violation free_sizes{"the target needs inputs of fixed size"};
  for (const Port& port : model.graph.inputs) {
    inputs.insert(port.name);
    if (!port.type.shape.and_then(checked_size)) free_sizes.names.push_back(port.name);
  }
  if (target.static_graph && !free_sizes.names.empty()) violations.push_back(free_sizes);
  if (target.newest_opset != 0 && model.opset() > target.newest_opset) {
    violations.push_back(
        {"the target reads opset " + std::to_string(target.newest_opset) + " at most",
         {"opset " + std::to_string(model.opset())}});
  }
  const Index index(model.graph);
  const NameSet varying = tensors_downstream(model, std::move(inputs));
  for (const Rule& rule : rules_of(target)) {
    if (!rule.applies) continue;
    Violation violation{std::string(rule.text)};
    for (const Node* node : index.nodes()) {
      const Site site{model, target, index, varying, *node};
      if (rule.is_broken(site))
        violation.names.push_back(site.is_pair_node() ? node->input(0) : user_name(*node));
    }
    if (!violation.names.empty()) violations.push_back(std::move(violation));
  }
  return violations;
}

}  // namespace onnxq

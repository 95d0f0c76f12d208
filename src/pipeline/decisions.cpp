#include "pipeline/decisions.h"

#include <ranges>

#include "core/text.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "plan/constants.h"
#include "plan/operators.h"
#include "plan/qdq_nodes.h"
#include "plan/style.h"

namespace onnxq {
namespace {

bool is_symmetric(const Encoding& encoding) {
  const Codes all = full_range(encoding.codes.type);
  const int32_t middle = all.lowest < 0 ? 0 : encoding.codes.highest / 2 + 1;
  return std::ranges::all_of(encoding.zero_points, [&](int32_t code) { return code == middle; });
}

TensorOverride weight_override(const Encoding& encoding) {
  TensorOverride entry{
      .type = encoding.codes.type,
      .reduce_range = encoding.codes.highest < full_range(encoding.codes.type).highest,
      .per_tensor = !encoding.axis};
  if (encoding.block_size == 0) entry.axis = encoding.axis;
  if (!is_symmetric(encoding)) entry.symmetric = false;
  return entry;
}

NodeOverride node_override(const NodePlan& decision) {
  if (decision.constants.empty()) return NodeOverride::float_weights;
  const Encoding& weight = decision.constants.begin()->second;
  if (weight.block_size == 0) return NodeOverride::stored_weights;
  return bit_width(weight.codes.type) == 4 ? NodeOverride::blocks4 : NodeOverride::blocks8;
}

/// The range if that gives the encoding back, since a range is easier to edit.
TensorOverride activation_override(const Encoding& encoding, Range range) {
  TensorOverride entry{.type = encoding.codes.type};
  for (const bool symmetric : {false, true}) {
    if (encode_activation("", range, {encoding.codes.type, symmetric}, nullptr) != encoding)
      continue;
    entry.range = range;
    entry.symmetric = symmetric;
    return entry;
  }
  entry.scales = encoding.scales;
  entry.zero_points = encoding.zero_points;
  return entry;
}

bool is_dequantized(const Index& index, const std::string& tensor) {
  const Node* source = index.producer(tensor);
  return source && is_dequantize(*source);
}

/// Whether the tensor goes into a Q, directly or through a clamp.
bool becomes_codes(const Plan& plan, const Index& index, const std::string& tensor) {
  return plan.activations.contains(tensor) ||
         std::ranges::any_of(index.consumers(tensor), [&](const Node* reader) {
           return is_quantize(*reader) || (reader->is_any({"Clip", "Relu"}) &&
                                           becomes_codes(plan, index, reader->output()));
         });
}

/// Whether a layer that the user's model had already quantized runs in integers. ONNX Runtime has
/// no integer Conv with a float result.
bool keeps_its_own_pairs(const Plan& plan, const Index& index, const Node& layer) {
  return is_dequantized(index, layer.input(0)) && is_dequantized(index, layer.input(1)) &&
         (!layer.is("Conv") || !plan.layout.guards_fusion ||
          becomes_codes(plan, index, layer.output()));
}

}  // namespace

std::vector<LayerReport> report_layers(const Draft& draft) {
  std::vector<LayerReport> layers;
  const Index index(draft.model.graph);
  for (const Node* node : index.nodes()) {
    if (!has_weights(*node)) continue;
    const NodePlan& decision = draft.plan.of(*node);
    const bool integer =
        decision.execution != Execution::floating || keeps_its_own_pairs(draft.plan, index, *node);
    const std::shared_ptr<const NameSet>& halves = draft.plan.layout.half_tensors;
    const int float_bits =
        halves && halves->contains(user_name(draft.model, node->output())) ? 16 : 32;
    const int bits = !decision.constants.empty()
                         ? bit_width(decision.constants.begin()->second.codes.type)
                     : integer || is_dequantized(index, node->input(1)) ? 8
                                                                        : float_bits;
    const ActivationPlan* coded = lookup(draft.plan.activations, node->input(0));
    const Encoding* input = lookup(decision.converted_inputs, 0);
    if (!input && coded) input = &coded->encoding;
    layers.push_back({user_name(*node), node->op, integer, bits, decision.reason,
                      !integer ? float_bits
                      : input  ? bit_width(input->codes.type)
                               : 8});
  }
  return layers;
}

std::vector<FloatConstant> report_float_constants(const Model& quantized) {
  const Index index(quantized.graph);
  uint64_t total = 0;
  std::vector<FloatConstant> found;
  const auto consider = [&](const std::string& name, const Tensor& tensor) {
    total += tensor.bytes().size();
    // Scales have one long axis, or are read by a kernel along with codes.
    const auto reads_scales = [&](const Node* reader) {
      return reader->op == "MatMulNBits" || is_dequantize(*reader);
    };
    const bool is_flat =
        std::ranges::count_if(tensor.shape, [](int64_t size) { return size > 1; }) < 2;
    const bool may_be_scales =
        name.ends_with("_step") || name.ends_with("_scale") || name.ends_with("_zero");
    if (is_floating(tensor.type) && tensor.size() >= kLargeWeight && !(is_flat && may_be_scales) &&
        std::ranges::none_of(index.consumers(name), reads_scales))
      found.push_back({user_name(quantized, name), tensor.bytes().size()});
  };
  for (const auto& [name, tensor] : quantized.constants) consider(name, tensor);
  for (const Port& port : quantized.graph.inputs) {
    if (port.default_value) consider(port.name, *port.default_value);
  }
  constexpr uint64_t kNoticeableShare = 200;
  std::erase_if(found,
                [&](const FloatConstant& entry) { return entry.bytes * kNoticeableShare < total; });
  std::ranges::sort(found, [](const FloatConstant& a, const FloatConstant& b) {
    return std::tie(b.bytes, a.name) < std::tie(a.bytes, b.name);
  });
  return found;
}

std::vector<std::string> unscaled_tensors(const Overrides& given) {
  if (given.replay) return given.replay->unscaled;
  return {std::from_range, std::views::keys(given.tensors)};
}

Overrides overrides_of(const Refined& result, Effort effort, const Overrides& given) {
  const Draft& draft = result.draft;
  const Scheme& scheme = result.scheme;
  Overrides overrides{.replay = Replay{.effort = effort,
                                       .is_equalized = result.is_equalized,
                                       .is_unclipped = result.method == Method::minmax,
                                       .is_fitted = result.is_fitted,
                                       .unscaled = unscaled_tensors(given)}};
  if (!result.form_reason.empty())
    overrides.replay->chosen_form =
        scheme.form == Form::blocks8 ? NodeOverride::blocks8 : NodeOverride::stored_weights;
  const Plan& plan = draft.plan;
  for (const auto& [name, activation] : plan.activations) {
    if (!activation.range) continue;
    // The tensor before a folded clamp does not outlive it.
    const ActivationPlan* clamped = lookup(plan.activations, activation.owner);
    overrides.tensors[clamped && !clamped->range ? activation.owner : name] =
        activation_override(activation.encoding, *activation.range);
  }
  const Index index(draft.model.graph);
  for (const Node* node : index.nodes()) {
    const NodePlan& decision = plan.of(*node);
    const Encoding* weight = has_weights(*node) ? lookup(decision.constants, 1) : nullptr;
    // Readers of a shared weight may each have an encoding of their own.
    if (weight && index.consumers(node->input(1)).size() == 1)
      overrides.tensors[node->input(1)] = weight_override(*weight);
    for (const size_t slot : std::views::keys(decision.constants)) {
      const std::string& name = node->input(slot);
      if (const TensorOverride* own = constant_override(draft.model, scheme, name))
        overrides.tensors[name] = *own;
    }
    if (decision.execution == Execution::floating && decision.is_refused) {
      overrides.nodes[node->name] = node_override(decision);
    } else if (result.wide_nodes.contains(node->name)) {
      overrides.nodes[node->name] = NodeOverride::wide;
    }
  }
  return overrides;
}

bool replays_calibration(const Overrides& overrides) {
  const std::optional<Replay>& replay = overrides.replay;
  return replay && replay->flags && !replay->chosen_form &&
         !std::ranges::contains(*replay->flags, "--weights-only");
}

Statistics statistics_of(const Overrides& overrides) {
  Statistics statistics;
  for (const auto& [name, tensor] : overrides.tensors) {
    if (!tensor.range && tensor.scales.size() != 1) continue;
    const Style style{tensor.type.value_or(DataType::uint8)};
    if (!tensor.range && bit_width(style.type) < 8) continue;
    const Range range =
        tensor.range ? *tensor.range : encode_activation(name, {}, style, &tensor).range();
    statistics[name] = {.range = range, .runs = 1, .count = 1};
  }
  return statistics;
}

void hand_statistics_down(const Model& prepared, Statistics& statistics) {
  for_each_node(prepared.graph, [&](const Node& node) {
    const Behavior behavior = behavior_of(prepared, node);
    std::optional<Range> range;
    if (behavior.role == Role::table)
      range = measure_ranges(*prepared.constant(node.input(0))).whole();
    if (behavior.role == Role::movement || behavior.role == Role::clamp ||
        behavior.role == Role::rescale) {
      if (const TensorStatistics* seen = lookup(statistics, node.input(behavior.data[0])))
        range = {seen->range.lowest * behavior.factor, seen->range.highest * behavior.factor};
    }
    for (const std::string& name : node.outputs) {
      if (range)
        statistics.try_emplace(name, TensorStatistics{.range = *range, .runs = 1, .count = 1});
    }
  });
}

void warn_of_idle_overrides(const Job& job, const Overrides& overrides, const Draft& draft) {
  NameSet tensors;
  NameSet nodes;
  for (const auto& [name, activation] : draft.plan.activations)
    tensors.insert({name, activation.owner});
  for_each_node(draft.model.graph, [&](const Node& node) {
    nodes.insert(node.name);
    if (has_weights(node)) nodes.insert(user_name(node));
    for (const auto& [slot, encoding] : draft.plan.of(node).constants) {
      if (encoding.codes.type != DataType::int32)
        tensors.insert({node.input(slot), user_name(draft.model, node.input(slot))});
    }
  });
  const auto warn = [&](const auto& entries, const NameSet& used, std::string_view problem) {
    std::vector<std::string> idle(std::from_range, std::views::keys(entries));
    std::erase_if(idle, [&](const std::string& name) { return used.contains(name); });
    if (!idle.empty())
      job.warn(
          fmt::format("the overrides of {} had no effect: {}; --save-overrides lists the names",
                      quote_list(idle), problem));
  };
  warn(overrides.tensors, tensors, "no such weight or activation is quantized");
  warn(overrides.nodes, nodes, "there is no such node");
}

}  // namespace onnxq

#include "replay/decisions.h"

#include <ranges>

#include "core/text.h"
#include "graph/index.h"
#include "plan/constants.h"
#include "plan/operators.h"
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

}  // namespace

std::vector<std::string> unscaled_tensors(const Overrides& given) {
  if (given.replay) return given.replay->unscaled;
  return {std::from_range, std::views::keys(given.tensors)};
}

Overrides overrides_of(const Quantization& result, Effort effort, const Overrides& given) {
  const Scheme& scheme = result.options.scheme;
  const Model& model = result.model();
  const Plan& plan = result.plan;
  Overrides overrides{.replay = result.variant->replay};
  Replay& replay = *overrides.replay;
  replay.effort = effort;
  replay.is_fitted = result.is_fitted;
  replay.fit_samples = result.fit_samples;
  replay.form = scheme.form;
  replay.unscaled = unscaled_tensors(given);
  replay.is_centred = replay.is_centred.value_or(false);
  for (const auto& [name, activation] : plan.activations) {
    if (!activation.range) continue;
    // The tensor before a folded clamp does not outlive it.
    const ActivationPlan* clamped = lookup(plan.activations, activation.owner);
    overrides.tensors[clamped && !clamped->range ? activation.owner : name] =
        activation_override(activation.encoding, *activation.range);
  }
  const Index index(model.graph);
  for (const Node* node : index.nodes()) {
    const NodePlan& decision = plan.of(*node);
    const Encoding* weight = has_weights(*node) ? lookup(decision.constants, 1) : nullptr;
    // Readers of a shared weight may each have an encoding of their own.
    if (weight && index.consumers(node->input(1)).size() == 1)
      overrides.tensors[node->input(1)] = weight_override(*weight);
    for (const size_t slot : std::views::keys(decision.constants)) {
      const std::string& name = node->input(slot);
      if (const TensorOverride* own = constant_override(model, scheme, name))
        overrides.tensors[name] = *own;
    }
    if (const Assignment* assigned = lookup(result.options.assigned, node->name)) {
      overrides.nodes[node->name] = assigned->form;
    } else if (decision.execution == Execution::floating && decision.is_refused) {
      overrides.nodes[node->name] = form_of(decision);
    }
  }
  return overrides;
}

bool replays_calibration(const Overrides& overrides) {
  const std::optional<Replay>& replay = overrides.replay;
  if (replay && replay->form) return is_calibrated(*replay->form);
  return replay && replay->flags && !std::ranges::contains(*replay->flags, "--weights-only");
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

void warn_of_idle_overrides(const Job& job, const Overrides& overrides, const Model& model,
                            const Plan& plan) {
  NameSet tensors;
  NameSet nodes;
  for (const auto& [name, activation] : plan.activations) tensors.insert({name, activation.owner});
  for_each_node(model.graph, [&](const Node& node) {
    nodes.insert(node.name);
    if (has_weights(node)) nodes.insert(user_name(node));
    for (const auto& [slot, encoding] : plan.of(node).constants) {
      if (encoding.codes.type != DataType::int32)
        tensors.insert({node.input(slot), user_name(model, node.input(slot))});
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

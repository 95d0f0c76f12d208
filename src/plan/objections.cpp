#include "plan/objections.h"

#include <cmath>
#include <limits>
#include <ranges>

#include "core/text.h"
#include "graph/layer.h"
#include "plan/constants.h"
#include "plan/coverage.h"
#include "policy/policy.h"

namespace onnxq {
namespace {

using Verdict = std::optional<Objection>;

float width_of(const Survey& survey, const std::string& name) {
  if (const Tensor* constant = survey.model.float_constant(name))
    return measure_ranges(*constant).whole().width();
  const TensorStatistics* seen = survey.statistics(name);
  return seen ? seen->range.width() : 0;
}

/// How many times more codes than 8 bits the node's widest input has.
float headroom(const Survey& survey, const Node& node) {
  const auto is_wide = [&](size_t slot) {
    return bit_width(survey.activation_type(node.input(slot))) > 8;
  };
  return std::ranges::any_of(survey.behavior(node).data, is_wide) ? 256 : 1;
}

/// Whether the node may be left in float merely because 8 bits would serve it poorly.
bool may_spare(const Survey& survey, const Node& node) {
  return !is_insisted_on(survey.scheme, node) && headroom(survey, node) == 1;
}

/// What the user asked for, and what the types rule out.
Verdict object_to_any(const Survey& survey, const Node& node) {
  if (std::optional<std::string> reason = survey.scheme.selection.refusal(node))
    return Objection{*std::move(reason), Storage::untouched, true};
  const Role role = survey.behavior(node).role;
  const Assignment* chosen = lookup(survey.options.assigned, node.name);
  const std::string reason = chosen ? chosen->reason : "";
  const FormRow& form = row_of(survey.form_of(node));
  if (!form.has_codes()) return Objection{reason, Storage::untouched, chosen != nullptr};
  if (chosen && !is_calibrated(form.form) && role != Role::layer && role != Role::holder &&
      role != Role::table)
    return Objection{reason, Storage::untouched, true};
  for (const size_t slot : survey.behavior(node).data) {
    const DataType type = survey.model.type_of(node.input(slot)).element;
    if (type != DataType::float32 && type != DataType::undefined) {
      return Objection{fmt::format("it computes in {}", type_name(type))};
    }
  }
  for (const std::string& name : node.inputs) {
    const Tensor* constant = survey.model.float_constant(name);
    // Looking at the weights can wait for the plan that counts. A clamp may have an infinite bound.
    if (!constant || !survey.calibration || node.is("Clip")) continue;
    if (measure_ranges(*constant).has_extremes) {
      return Objection{fmt::format("constant {} holds NaN, infinite or mask values", quote(name))};
    }
  }
  return std::nullopt;
}

/// A target that quantizes everything has nowhere else to run the node, and an override of its
/// weight is the user's own decision.
Verdict object_to_magnified(const Survey& survey, const Node& node) {
  if (survey.scheme.coverage == Coverage::everything ||
      (survey.is_assigned(node) && has_weights(node)))
    return std::nullopt;
  const auto is_overridden = [&](const std::string& name) {
    return survey.model.constant(name) && constant_override(survey.model, survey.scheme, name);
  };
  for (const std::string& name : node.outputs) {
    const std::string* reader = lookup(survey.needs.magnified, name);
    if (reader && std::ranges::none_of(node.inputs, is_overridden))
      return Objection{fmt::format("it feeds {}, which needs more than 8 bits", *reader)};
  }
  return std::nullopt;
}

bool was_measured(const Survey& survey, const Node& node) {
  const auto measured = [&](const std::string& name) {
    const TensorStatistics* seen = survey.statistics(name);
    return survey.model.constant(name) || (seen && seen->count > 0);
  };
  return !survey.calibration ||
         (std::ranges::all_of(survey.behavior(node).data,
                              [&](size_t slot) { return measured(node.input(slot)); }) &&
          (!survey.behavior(node).needs_output_codes || measured(node.output())));
}

/// The number of codes that the input's channels span, as a root mean square in which each counts
/// by its weights. It is 255 when all have the same range.
double effective_codes(const Layer& layer, const TensorStatistics& input) {
  const bool comparable = input.channels.size() == layer.in_channels && input.range.width() > 0 &&
                          (layer.groups == 1 || layer.is_depthwise());
  if (!comparable) return std::numeric_limits<double>::infinity();
  const TensorRanges weights =
      measure_ranges(layer.weight, layer.groups > 1 ? 0 : 1 - layer.out_axis);
  double signal = 0;
  double noise = 0;
  for (size_t c = 0; c < layer.in_channels; ++c) {
    const double codes = 255.0 * input.channels[c].width() / input.range.width();
    const double weight = weights.channels[c].magnitude();
    signal += weight * weight * codes * codes;
    noise += codes > 0 ? weight * weight : 0;  // A channel that is always zero is exact.
  }
  return noise > 0 ? std::sqrt(signal / noise) : std::numeric_limits<double>::infinity();
}

/// Distribution focal loss: a last layer that takes the expectation of a Softmax over distances.
bool decodes_a_distribution(const Survey& survey, const Node& node, size_t out_channels) {
  const Node* source = survey.index.producer(node.input(0));
  for (int step = 0; step < 3 && source && survey.behavior(*source).role == Role::movement;
       ++step) {
    source = survey.index.producer(source->input(0));
  }
  return out_channels == 1 && source && source->is("Softmax") &&
         !survey.before_layers.contains(node.output());
}

/// Whether an operator is within a few unweighted steps before or after the node.
bool is_near(const Survey& survey, const Node& node, std::initializer_list<std::string_view> ops,
             bool downstream, int steps) {
  std::vector<const Node*> next;
  if (downstream) {
    const std::span<const Node* const> readers = survey.index.consumers(node.output());
    next.assign(readers.begin(), readers.end());
  } else {
    for (const std::string& name : node.inputs) next.push_back(survey.index.producer(name));
  }
  constexpr size_t kWidest = 4;
  return std::ranges::any_of(next | std::views::take(kWidest), [&](const Node* other) {
    return other && (other->is_any(ops) || (steps > 1 && !is_weighted(*other) &&
                                            is_near(survey, *other, ops, downstream, steps - 1)));
  });
}

/// In any spelling, GELU and Mish end in a product of x with an Erf or a Tanh of it. Those run in
/// float, and the runtime fuses the whole if no Q/DQ pair is in the way.
bool ends_a_float_activation(const Survey& survey, const Node& node) {
  return node.is("Mul") && is_near(survey, node, {"Erf", "Tanh"}, /*downstream=*/false, 3);
}

/// Only beside wider layers: otherwise nothing would be quantized at all.
bool is_too_thin(const Survey& survey, const Node& node, const Layer& layer) {
  const size_t fewest = survey.scheme.target.fewest_channels;
  const auto [fewer, more] = std::minmax(layer.in_channels, layer.out_channels);
  return survey.scheme.is_calibrated() && survey.options.departures.spares_poor_fits &&
         survey.most_channels >= fewest && (node.op.starts_with("Conv") ? more : fewer) < fewest;
}

bool is_modulated(const Survey& survey, const std::string& weight) {
  const Node* source = survey.index.producer(weight);
  if (!source || is_weighted(*source)) return false;
  const Role role = survey.behavior(*source).role;
  return role == Role::holder || role == Role::table || source->is_any({"Mul", "Div"}) ||
         (role == Role::movement && is_modulated(survey, source->input(0)));
}

Verdict object_to_layer(const Survey& survey, const Node& node) {
  const Model& model = survey.model;
  const Node* weight_source = survey.index.producer(node.input(1));
  if (weight_source && weight_source->op == "DequantizeLinear")
    return Objection{"it is already quantized"};
  if (const std::string_view reason = survey.behavior(node).objection; !reason.empty()) {
    return Objection{std::string(reason), Storage::by_output_channel};
  }
  const std::optional<Layer> layer = as_layer(model, node);
  const Tensor* left = model.constant(node.input(0));
  const Tensor* right = model.constant(node.input(1));
  const auto has_default = [&](const Port& port) {
    return port.default_value && port.name == node.input(1);
  };
  if (std::ranges::any_of(model.graph.inputs, has_default))
    return Objection{"its weight is an input, which callers may replace"};
  if (node.is("Conv") && !right && is_modulated(survey, node.input(1)))
    return Objection{"its weight is computed from stored ones, which need scales by channel"};
  // An outer product with positions, as in rotary embeddings, needs every digit and saves nothing.
  const bool outer = (left && left->rank() > 0 && left->shape.back() == 1) ||
                     (layer && node.is("MatMul") && layer->in_channels == 1);
  for (const std::string& name : {node.input(0), node.input(1)}) {
    if (!model.constant(name) && !survey.signals.contains(name) && (outer || (!left && !right))) {
      return Objection{"an operand is computed from constants, shapes or positions alone"};
    }
  }
  // Probabilities over many positions are each about one step of 8 bits.
  if (survey.options.departures.spares_poor_fits && may_spare(survey, node) && !left && !right &&
      (is_near(survey, node, {"Softmax"}, true, 5) ||
       is_near(survey, node, {"Softmax"}, false, 4))) {
    return Objection{"attention needs more than 8 bits"};
  }
  if ((left && left->size() == 0) || (right && right->size() == 0))
    return Objection{"its weight is empty"};
  if (right && may_spare(survey, node) &&
      decodes_a_distribution(survey, node, layer ? layer->out_channels : right->rank())) {
    return Objection{"it decodes the model's output"};
  }
  if (layer && chosen_axis(survey, node, 1).value_or(layer->out_axis) != layer->out_axis)
    return Objection{"integer kernels need scales by output channel", Storage::by_chosen_axis};
  if (survey.is_assigned(node) && !is_calibrated(survey.form_of(node))) return std::nullopt;
  if (layer && is_too_thin(survey, node, *layer))
    return Objection{"it is too thin to gain on this target", Storage::by_output_channel};
  if (!was_measured(survey, node))
    return Objection{"no calibration sample reached it", Storage::by_output_channel};
  const TensorStatistics* input = survey.statistics(node.input(0));
  if (layer && !layer->is_channel_map() && input && may_spare(survey, node) &&
      !survey.is_assigned(node) && node.attribute<int64_t>("transA", 0) == 0 &&
      effective_codes(*layer, *input) < kPolicy.fewest_codes) {
    return Objection{"its input's channels differ too much in range to share 8 bits",
                     layer->groups > 1 ? Storage::by_output_channel : Storage::by_input_channel,
                     true};
  }
  return std::nullopt;
}

Verdict object_to_table(const Survey& survey, const Node& node) {
  const Tensor& table = *survey.model.constant(node.input(0));
  const bool embeds =
      table.rank() >= 2 && table.size() > 0 &&
      (table.size() >= kPolicy.smallest_embedding || survey.before_layers.contains(node.output()));
  if (survey.scheme.coverage == Coverage::everything && table.size() > 0) return std::nullopt;
  constexpr int64_t kMostCoordinates = 8;
  const bool has_short_rows = table.rank() >= 2 && table.shape.back() <= kMostCoordinates;
  if (!embeds || (has_short_rows && (survey.needs.positions.contains(node.output()) ||
                                     !survey.before_layers.contains(node.output()))))
    return Objection{"its table is not an embedding"};
  if (!node.is("Gather") || node.attribute<int64_t>("axis", 0) != 0 || !survey.calibration)
    return std::nullopt;
  // With one scale for the table, a few loud rows can leave the others next to no codes.
  TensorRanges rows = measure_ranges(table, 0);
  const float whole = rows.whole().width();
  std::ranges::sort(rows.channels, {}, &Range::width);
  const bool is_shared =
      survey.tied_weights.contains(node.input(0)) ||
      std::ranges::any_of(survey.index.consumers(node.input(0)),
                          [](const Node* reader) { return is_weighted(*reader); });
  if (!survey.options.departures.scales_tables_by_row && !is_shared &&
      is_calibrated(survey.form_of(node)) &&
      rows.channels[rows.channels.size() / 2].width() > whole / 8)
    return std::nullopt;
  return Objection{"each row of its table has a scale of its own", Storage::by_row};
}

Verdict object_to_ranges(const Survey& survey, const Node& node) {
  std::vector<float> widths;
  float widest_learned = 0;
  for (const size_t slot : survey.behavior(node).data) {
    const std::string& name = node.input(slot);
    const TensorStatistics* seen = survey.statistics(name);
    if (seen && seen->is_masked()) return Objection{"it handles mask values"};
    const float width = width_of(survey, name);
    if (width == 0 && survey.replaceable.contains(name))
      return Objection{"the samples leave an input at a default that makes its operand zero"};
    if (width > 0) widths.push_back(width);
    if (survey.learned.contains(name)) widest_learned = std::max(widest_learned, width);
  }
  const auto is_unseen_mask = [&](const std::string& name) {
    return survey.masks.contains(name) && survey.statistics(name) && width_of(survey, name) == 0;
  };
  if (is_unseen_mask(node.output()) || std::ranges::any_of(node.inputs, is_unseen_mask))
    return Objection{"no sample is padded, so the range of its mask is unknown"};
  // The range of masked scores is cut to what the Softmax can tell apart.
  if (survey.unmasked(node.is("Softmax") ? node.input(0) : node.output())) return std::nullopt;
  if (widths.empty()) return std::nullopt;
  const auto [narrowest, widest] = std::ranges::minmax(widths);
  if (node.is_any({"Add", "Where"}) && widest_learned > 0 &&
      widest > kPolicy.swamping_ratio * headroom(survey, node) * widest_learned) {
    return Objection{"a mask or offset would swamp its other input"};
  }
  const float widest_logits =
      may_spare(survey, node) ? kPolicy.widest_logits : 256 * headroom(survey, node);
  if (node.is("Softmax") && widest > widest_logits)
    return Objection{"its input's range is too wide for its codes"};
  if (!may_spare(survey, node)) return std::nullopt;
  const TensorStatistics* result = survey.statistics(node.output());
  if (node.is("Softmax") && result &&
      (result->range.highest < 0.5 ||
       (node.attribute<int64_t>("axis", -1) == -1 && result->channels.size() > 128))) {
    return Objection{"its probabilities are too small for steps of 1/255"};
  }
  const auto is_layer = [&](const Node* reader) {
    return survey.behavior(*reader).role == Role::layer;
  };
  // Where a layer reads the result, it gets one encoding in any case.
  if (node.is("Concat") && widest > kPolicy.uneven_ratio * narrowest &&
      std::ranges::none_of(survey.index.consumers(node.output()), is_layer)) {
    return Objection{"its inputs differ too much in range to share 8 bits"};
  }
  return std::nullopt;
}

Verdict object_to_node(const Survey& survey, const Node& node) {
  if (Verdict verdict = object_to_any(survey, node)) return verdict;
  if (Verdict verdict = object_to_magnified(survey, node)) return verdict;
  const Behavior& behavior = survey.behavior(node);
  if (behavior.role == Role::layer) return object_to_layer(survey, node);
  if (behavior.role == Role::table) return object_to_table(survey, node);
  if (behavior.role == Role::holder)
    return Objection{"it has no kernel for calibrated activations", Storage::by_output_channel};
  if (!behavior.objection.empty()) return Objection{std::string(behavior.objection)};
  if (behavior.role == Role::clamp && survey.index.sole_consumer(node.input(0)) != &node) {
    return Objection{"something else needs its input unclamped"};
  }
  const bool is_insisted = is_insisted_on(survey.scheme, node);
  if (!is_insisted && ends_a_float_activation(survey, node))
    return Objection{"it is part of an activation that runs in float"};
  if (is_insisted && !survey.masks.contains(node.output()) &&
      (!survey.signals.contains(node.output()) || survey.settings.contains(node.output())))
    return Objection{"it computes on shapes, positions or masks"};
  if ((behavior.role != Role::arithmetic && !is_insisted) || !survey.calibration)
    return std::nullopt;
  if (!was_measured(survey, node)) return Objection{"no calibration sample reached it"};
  Verdict verdict = object_to_ranges(survey, node);
  if (verdict) verdict->is_circumstantial = true;
  return verdict;
}

}  // namespace

std::optional<Objection> find_objection(const Survey& survey, const Node& node) {
  Verdict verdict = object_to_node(survey, node);
  const Assignment* chosen = lookup(survey.options.assigned, node.name);
  if (!chosen || is_calibrated(chosen->form)) return verdict;
  // What rules out codes for its weight holds in every form.
  if (verdict && verdict->storage == Storage::untouched) return verdict;
  return Objection{chosen->reason, verdict ? verdict->storage : Storage::by_output_channel, true};
}

}  // namespace onnxq

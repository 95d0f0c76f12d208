#include "plan/plan.h"

#include <cmath>
#include <ranges>

#include "graph/layer.h"
#include "plan/activation_ranges.h"
#include "plan/constants.h"
#include "plan/float_inputs.h"
#include "plan/qdq_nodes.h"
#include "plan/shared_weights.h"
#include "plan/style.h"

namespace onnxq {
namespace {

/// What the options ask for, and what the target needs besides.
Layout layout_for(const Scheme& scheme) {
  const Target& target = scheme.target;
  Layout layout = scheme.layout;
  layout.dedicated_pairs |= target.needs_pairs_of_its_own;
  layout.spells_zero_points = target.needs_zero_points;
  layout.offsets_weights = target.rounds_centred_weights_again;
  layout.writes_fused_pairs = true;
  return layout;
}

/// Gives encodings to the tensors of the integer regions, in graph order.
class Planner {
 public:
  explicit Planner(const Survey& survey)
      : survey_(survey),
        scheme_(survey.scheme),
        regions_(find_regions(survey)),
        adjusted_(adjust_ranges(survey, regions_)) {}

  Plan plan() && {
    plan_.layout = layout_for(scheme_);
    for (const Node* node : survey_.index.nodes()) {
      if (!scheme_.is_calibrated() && !regions_.left_float.contains(node)) continue;
      NodePlan& decision = plan_.nodes[node->name];
      if (regions_.integer.contains(node)) {
        plan_integer(*node, decision);
      } else if (const size_t* slot = lookup(regions_.skip_inputs, node)) {
        give_own_encoding(node->input(*slot));
        decision.coded_inputs = {*slot};
      } else if (const Objection* objection = lookup(regions_.left_float, node)) {
        decision = plan_on_float_inputs(survey_, *node, *objection);
      }
    }
    return std::move(plan_);
  }

 private:
  /// The encoding of a Q or DQ of the user's, if our kernels can take it as it is.
  std::optional<Encoding> preexisting_encoding(const Node* node, std::string_view op) const {
    std::optional<Encoding> encoding =
        node && node->is(op) ? read_encoding(survey_.model, *node) : std::nullopt;
    const bool usable =
        encoding && !encoding->axis && encoding->codes.type == scheme_.activation_type;
    return usable ? encoding : std::nullopt;
  }

  void give_own_encoding(const std::string& name, const std::optional<Range>& fixed_range = {}) {
    if (plan_.activations.contains(name)) return;
    std::optional<Encoding> encoding =
        preexisting_encoding(survey_.index.producer(name), "DequantizeLinear");
    if (!encoding)
      encoding = preexisting_encoding(survey_.index.sole_consumer(name), "QuantizeLinear");
    if (encoding) {
      plan_.activations[name] = {*encoding, name, /*preexisting=*/true};
      return;
    }
    plan_.activations[name] = own_encoding(name, fixed_range);
  }

  Range wanted_range(const std::string& name, DataType type) const {
    if (const std::optional<Range> masked = range_of_masked_scores(survey_, name)) return *masked;
    const Range* range = lookup(adjusted_, name);
    if (!range) range = lookup(survey_.calibration->ranges, name);
    // A range that was clipped for the sake of 8 bits would waste an override's 16.
    const TensorStatistics* seen = survey_.statistics(name);
    if (seen && bit_width(type) > bit_width(scheme_.activation_type))
      return range && scheme_.target.shares_scatter_scale ? join(seen->range, *range) : seen->range;
    return range ? *range : Range{};
  }

  ActivationPlan own_encoding(const std::string& name, const std::optional<Range>& fixed) const {
    const TensorOverride* chosen = survey_.override_of(name);
    Range wanted = fixed ? *fixed : wanted_range(name, survey_.activation_type(name));
    for (const Node* reader : survey_.index.consumers(name)) {
      // Leave room for the code that will stand for zero after the shift, unless that costs much.
      const float zero = -shift_before_layers(*reader).value_or(0);
      const Range wider = join(wanted, {std::min(zero, 0.0F), std::max(zero, 0.0F)});
      if (wider.width() < 1.25F * wanted.width()) wanted = wider;
    }
    if (chosen && chosen->range) wanted = *chosen->range;
    const bool is_dictated = fixed && scheme_.target.fixed_wide_outputs;
    const Style style{.type = survey_.activation_type(name),
                      .symmetric = chosen && chosen->symmetric
                                       ? *chosen->symmetric
                                       : scheme_.symmetric_activations && !is_dictated,
                      .least_range = scheme_.least_range};
    return {.encoding = encode_activation(name, wanted, style, chosen),
            .owner = survey_.observed_as(name),
            .range = wanted};
  }

  /// The scalar that an Add gives to nothing but Convs, whose biases can make up for its rounding.
  std::optional<float> shift_before_layers(const Node& node) const {
    if (!survey_.options.departures.shifts_zero_points || !scheme_.target.rereads_codes ||
        scheme_.symmetric_activations || !node.is("Add") || !regions_.integer.contains(&node) ||
        survey_.model.rank_of(node.input(1)) != 0 || survey_.index.is_output(node.output())) {
      return std::nullopt;
    }
    const auto has_bias = [&](const Node* reader) {
      return reader->is("Conv") && reader->input(0) == node.output() && !reader->input(2).empty();
    };
    return std::ranges::all_of(survey_.index.consumers(node.output()), has_bias)
               ? survey_.model.scalar(node.input(1))
               : std::nullopt;
  }

  /// Adding a scalar is reading the same codes with another zero point, if there is such a code.
  bool shift_zero_point(const Node& node, NodePlan& decision) {
    const std::optional<float> shift = shift_before_layers(node);
    if (!shift || plan_.activations.at(node.input(0)).preexisting ||
        survey_.override_of(node.output()))
      return false;
    Encoding encoding = plan_.activations.at(node.input(0)).encoding;
    const int32_t zero_point = encoding.code_of(-*shift);
    const float shortfall =
        *shift - static_cast<float>(encoding.zero_point() - zero_point) * encoding.scale();
    if (std::abs(shortfall) > encoding.scale()) return false;
    encoding.zero_points = {zero_point};
    plan_.activations[node.output()] = {
        .encoding = encoding, .owner = node.output(), .shortfall = shortfall};
    decision.execution = Execution::reread;
    return true;
  }

  void plan_integer(const Node& node, NodePlan& decision) {
    const Behavior& behavior = survey_.behavior(node);
    for (const size_t slot : behavior.data) {
      if (survey_.model.constant(node.input(slot))) continue;
      give_own_encoding(node.input(slot));
      decision.coded_inputs.push_back(slot);
    }
    decision.writes_codes = regions_.born_coded.contains(node.output());
    if (decision.writes_codes && shift_zero_point(node, decision)) return;
    decision.execution = Execution::integer;
    if (scheme_.target.mixes_widths()) convert_widths(node, decision);
    decision.constants = encode_constants(survey_, node, plan_);
    if (!decision.writes_codes) return;
    if (behavior.role == Role::table) {
      Encoding encoding = decision.constants.at(0);
      encoding.codes = full_range(encoding.codes.type);
      plan_.activations[node.output()] = {encoding, node.output()};
    } else if (behavior.role == Role::layer || behavior.role == Role::arithmetic ||
               decision.coded_inputs.empty()) {
      for (const std::string& name : node.outputs) {
        if (regions_.born_coded.contains(name))
          give_own_encoding(name, dictated_range(survey_, node));
      }
      if (node.is_any({"AveragePool", "GlobalAveragePool"})) bound_scale_of_mean(node);
      if (node.is("ScatterElements") && scheme_.target.shares_scatter_scale)
        read_as_output(node, decision);
    } else {
      pass_encoding_on(node, plan_.activations.at(node.input(behavior.data[0])), decision);
    }
  }

  /// Gives every input the output's encoding. The activations mostly have it already.
  void read_as_output(const Node& node, NodePlan& decision) const {
    const Encoding& shared = plan_.activations.at(node.output()).encoding;
    for (Encoding& encoding : std::views::values(decision.constants)) encoding = shared;
    for (const size_t slot : decision.coded_inputs) {
      if (plan_.activations.at(node.input(slot)).encoding != shared)
        decision.converted_inputs[slot] = shared;
    }
  }

  /// The kernel that averages a whole image refuses an output scale under 1/256 of the input's
  /// divided by the image's size, and one far above it. A mean has no use for either.
  void bound_scale_of_mean(const Node& node) {
    const ActivationPlan* input = lookup(plan_.activations, node.input(0));
    ActivationPlan& output = plan_.activations.at(node.output());
    if (!input || output.preexisting || bit_width(output.encoding.codes.type) != 8) return;
    constexpr float kMostRatio = 250;
    const float given = input->encoding.scale();
    float& scale = output.encoding.scales[0];
    scale = std::clamp(scale, given / kMostRatio, given * kMostRatio);
  }

  /// The node's output decides its type, and inputs of another are read through a second pair.
  void convert_widths(const Node& node, NodePlan& decision) const {
    const Role role = survey_.behavior(node).role;
    if (role != Role::layer && role != Role::arithmetic) return;
    for (const size_t slot : decision.coded_inputs) {
      const std::string& name = node.input(slot);
      const Encoding& given = plan_.activations.at(name).encoding;
      const DataType type = role == Role::layer && slot == 1
                                ? DataType::uint8
                                : survey_.activation_type(node.output());
      if (given.codes.type == type) continue;
      const Range range =
          bit_width(type) > bit_width(given.codes.type) ? given.range() : wanted_range(name, type);
      decision.converted_inputs[slot] = encode_activation(
          name, range, {.type = type, .least_range = scheme_.least_range}, nullptr);
    }
  }

  /// Why the range of `encoding` cannot stand in for the clamp; empty if it can.
  std::string_view obstacle_to_folding(const Node& node, const Encoding& encoding) const {
    const Behavior& behavior = survey_.behavior(node);
    const Node* producer = survey_.index.producer(node.input(0));
    if (!producer || !plan_.of(*producer).writes_codes) return "its inputs are float";
    // Q(clamp(x)) = Q(x) for every x exactly when both bounds saturate.
    if (encoding.code_of(behavior.lower) != encoding.codes.lowest ||
        encoding.code_of(behavior.upper) != encoding.codes.highest)
      return "no range clamps exactly as it does";
    // Rounding the zero point can put a code a little past a bound, which an output must not pass.
    const Range reach = encoding.range();
    const float slack = encoding.scale() / 1000;
    const bool passes =
        reach.lowest < behavior.lower - slack || reach.highest > behavior.upper + slack;
    return passes && !survey_.before_layers.contains(node.output()) ? "no code lies on its bounds"
                                                                    : "";
  }

  void pass_encoding_on(const Node& node, ActivationPlan shared, NodePlan& decision) {
    const Behavior& behavior = survey_.behavior(node);
    Encoding& encoding = shared.encoding;
    if (shared.preexisting && behavior.role == Role::rescale) {
      decision = {.reason = "its input was quantized before"};
      return;
    }
    if (behavior.role == Role::rescale) {
      encoding.scales[0] *= behavior.factor;
      shared.owner = survey_.observed_as(node.output());
    }
    bool is_overridden = false;
    for (const std::string& name : node.outputs) {
      ActivationPlan& output = plan_.activations[name] = {encoding, shared.owner};
      if (!scheme_.overrides.contains(name)) continue;
      const ActivationPlan own = own_encoding(name, std::nullopt);
      if (own.encoding == encoding) continue;
      output = own;
      is_overridden = true;
    }
    if (is_overridden) return;
    if (behavior.role == Role::rescale) decision.execution = Execution::reread;
    if (behavior.role != Role::clamp || scheme_.keep_clamps) return;
    const std::string_view obstacle = obstacle_to_folding(node, encoding);
    if (obstacle.empty()) {
      decision.execution = Execution::folded;
    } else if (scheme_.coverage != Coverage::everything) {
      decision = {.reason = std::string(obstacle)};
      plan_.activations.erase(node.output());
    }
  }

  const Survey& survey_;
  const Scheme& scheme_;
  Regions regions_;
  NameMap<Range> adjusted_;
  Plan plan_;
};

/// A layer that loses a pair runs in float, unless it is a product that only loses its output's.
void strip_inner_pairs(const Survey& survey, Plan& plan) {
  std::vector<std::pair<const Node*, const Node*>> neighbours;
  for (const Node* node : survey.index.nodes()) {
    const Node* next = survey.index.sole_consumer(node->output());
    const ActivationPlan* between = lookup(plan.activations, node->output());
    if (next && between && !between->preexisting && is_weighted(*node) && is_weighted(*next) &&
        plan.execution(*node) == Execution::integer && plan.execution(*next) == Execution::integer)
      neighbours.emplace_back(node, next);
  }
  for (const auto& [before, after] : neighbours) {
    plan.activations.erase(before->output());
    for (const Node* node : {before, after}) {
      if (node == before && !node->op.starts_with("Conv")) continue;
      NodePlan& decision = plan.nodes.at(node->name);
      decision.execution = Execution::floating;
      decision.reason = "--strip-inner-qdq removed one of its pairs";
      decision.constants.erase(2);
    }
  }
  plan.stripped_pairs = neighbours.size();
}

void mark_fused_pairs(const Survey& survey, Plan& plan) {
  const auto is_on_codes = [&](const Node* node) {
    return plan.execution(*node) == Execution::integer && plan.of(*node).writes_codes;
  };
  for (const std::string& name : survey.fused) {
    ActivationPlan* activation = lookup(plan.activations, name);
    if (activation && is_on_codes(survey.index.producer(name)) &&
        std::ranges::all_of(survey.index.consumers(name), is_on_codes))
      activation->is_fused_away = true;
  }
}

/// The biases make up for shifts that the plan rounds to whole codes.
void add_shortfalls(const Survey& survey, Plan& plan) {
  for (const Node* node : survey.index.nodes()) {
    const ActivationPlan* input = lookup(plan.activations, node->input(0));
    const std::optional<Layer> layer =
        input && input->shortfall != 0 ? as_layer(survey.model, *node) : std::nullopt;
    if (!layer || !layer->bias) continue;
    plan.biases[node->input(2)] =
        make_vector(bias_after_shift(*layer, std::vector(layer->in_channels, input->shortfall)));
  }
}

/// A node that is assigned float32 leaves the float16 part of the model.
void keep_in_float32(const Survey& survey, Layout& layout) {
  if (!layout.half_tensors) return;
  NameSet halves = *layout.half_tensors;
  for (const Node* node : survey.index.nodes()) {
    if (survey.form_of(*node) != Form::floating || !holds_weights(survey.model, *node)) continue;
    for (const std::string& name : node->outputs) halves.erase(user_name(survey.model, name));
  }
  layout.half_tensors = std::make_shared<NameSet>(std::move(halves));
}

}  // namespace

Tensor Plan::codes_of(const Model& model, const std::string& constant,
                      const Encoding& encoding) const {
  const Tensor* fitted = lookup(codes, constant);
  return fitted ? unpacked(*fitted) : quantize(*model.constant(constant), encoding);
}

Form form_of(const NodePlan& decision) {
  if (decision.execution == Execution::dynamic)
    return decision.scales_rows ? Form::by_token : Form::dynamic;
  if (decision.execution != Execution::floating) return Form::integer;
  if (decision.constants.empty()) return Form::floating;
  const Encoding& weight = decision.constants.begin()->second;
  if (weight.block_size == 0) return Form::stored;
  return std::ranges::find_if(kForms,
                              [&](const FormRow& row) {
                                return row.has_blocks() &&
                                       bit_width(row.weights) == bit_width(weight.codes.type);
                              })
      ->form;
}

std::vector<std::string> nodes_in_forms(const Model& model, const Plan& plan,
                                        bool (*accepts)(Form)) {
  std::vector<std::string> names;
  for_each_node(model.graph, [&](const Node& node) {
    if (holds_weights(model, node) && accepts(form_of(plan.of(node))))
      names.push_back(user_name(node));
  });
  return names;
}

const NodePlan& Plan::of(const Node& node) const {
  static const NodePlan untouched;
  const NodePlan* decision = lookup(nodes, node.name);
  return decision ? *decision : untouched;
}

std::vector<std::string> tensors_to_observe(const Model& model, const Scheme& scheme) {
  // Objections only shrink the regions, so their borders always fall on tensors of these ones. As
  // probes sway the runtime's float fusions, most options must not change the set.
  PlanOptions options{default_scheme(scheme.target.name, scheme.coverage == Coverage::everything)};
  options.scheme.layout.format = Format::qlinear;
  // Measurement may find a layer fit for integers that the rules of thumb would spare.
  for_each_node(model.graph, [&](const Node& node) {
    if (has_weights(node)) options.assigned[node.name] = {Form::integer};
  });
  NameSet wanted;
  const auto want_coded = [&] {
    const Survey survey(model, nullptr, options);
    for (const std::string& name : find_regions(survey).coded)
      wanted.insert(survey.observed_as(name));
  };
  want_coded();
  if (!scheme.target.has_contrib_operators && scheme.target.format == Format::qdq) {
    options.scheme.layout.format = Format::qdq;
    want_coded();
  }
  options.scheme.selection.chosen = scheme.selection.chosen;
  if (scheme.selection.chosen) want_coded();
  std::vector<std::string> tensors;
  const auto add = [&](const std::string& name) {
    if (wanted.erase(name) > 0) tensors.push_back(name);
  };
  for_each_graph(model.graph, [&](const Graph& graph) {
    for (const Port& port : graph.inputs) add(port.name);
  });
  for_each_node(model.graph, [&](const Node& node) { std::ranges::for_each(node.outputs, add); });
  return tensors;
}

Plan make_plan(const Model& model, const Calibration& calibration, const PlanOptions& options) {
  // A model with no calibrated activation has no layout to keep to.
  PlanOptions chosen = options;
  if (!options.scheme.is_calibrated()) chosen.departures = kAllDepartures;
  const Calibration nothing;
  const Survey survey(model, options.scheme.is_calibrated() ? &calibration : &nothing, chosen);
  Plan plan = Planner(survey).plan();
  share_encodings(survey, plan);
  if (options.scheme.strip_inner_pairs) strip_inner_pairs(survey, plan);
  mark_fused_pairs(survey, plan);
  add_shortfalls(survey, plan);
  keep_in_float32(survey, plan.layout);
  return plan;
}

}  // namespace onnxq

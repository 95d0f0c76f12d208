#include "plan/plan.h"

#include <cmath>
#include <ranges>

#include "plan/constants.h"
#include "plan/qdq_nodes.h"
#include "plan/regions.h"

namespace onnxq {
namespace {

/// Gives encodings to the tensors of the integer regions, in graph order.
class Planner {
 public:
  explicit Planner(const Survey& survey) : survey_(survey), regions_(find_regions(survey)) {}

  Plan plan() && {
    carry_clamps_upstream();
    for (const Node* node : survey_.index.nodes()) {
      NodePlan& decision = plan_.nodes[node->name];
      if (regions_.integer.contains(node)) {
        plan_integer(*node, decision);
      } else if (const Objection* objection = lookup(regions_.left_float, node)) {
        decision.reason = objection->reason;
        decision.constants = encode_stored_weight(survey_, *node, objection->storage);
        // Behind DequantizeLinear, the runtime might give the layer an integer kernel after all.
        decision.restore_at_load = survey_.options.long_regions || !node->is("ConvTranspose");
      }
    }
    return std::move(plan_);
  }

 private:
  /// Where a tensor only goes on, through data movement, to a clamp, the clamp's range will do.
  void carry_clamps_upstream() {
    for (const Node* node : std::views::reverse(survey_.index.nodes())) {
      const Behavior& behavior = survey_.behavior(*node);
      const bool carries =
          behavior.role == Role::clamp || behavior.role == Role::rescale ||
          (behavior.role == Role::movement && !behavior.interpolates && node->outputs.size() == 1);
      if (!carries || survey_.index.sole_consumer(node->input(behavior.data[0])) != node) continue;
      const Range* range = lookup(clamped_, node->output());
      if (!range && behavior.role == Role::clamp)
        range = lookup(survey_.calibration->ranges, node->output());
      if (!range) continue;
      clamped_[node->input(behavior.data[0])] = {range->lowest / behavior.factor,
                                                 range->highest / behavior.factor};
    }
  }

  /// The encoding of a Q or DQ of the user's, if our kernels can take it as it is.
  std::optional<Encoding> preexisting_encoding(const Node* node, std::string_view op) const {
    std::optional<Encoding> encoding =
        node && node->is(op) ? read_encoding(survey_.model, *node) : std::nullopt;
    const bool usable =
        encoding && !encoding->axis && encoding->codes == survey_.options.target.activations;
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
    const Range* range = lookup(clamped_, name);
    if (!range) range = lookup(survey_.calibration->ranges, name);
    Range wanted = fixed_range.value_or(range ? *range : Range{});
    for (const Node* reader : survey_.index.consumers(name)) {
      // Leave room for the code that will stand for zero after the shift, unless that costs much.
      const float zero = -shift_before_layers(*reader).value_or(0);
      const Range wider = join(wanted, {std::min(zero, 0.0F), std::max(zero, 0.0F)});
      if (wider.width() < 1.25F * wanted.width()) wanted = wider;
    }
    plan_.activations[name] = {affine_encoding(wanted, survey_.options.target.activations),
                               survey_.observed_as(name)};
  }

  /// The scalar that an Add gives to nothing but Convs, whose biases can make up for its rounding.
  std::optional<float> shift_before_layers(const Node& node) const {
    if (!survey_.options.long_regions || !node.is("Add") || !regions_.integer.contains(&node) ||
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
    if (!shift || plan_.activations.at(node.input(0)).preexisting) return false;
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
      if (!survey_.model.constant(node.input(slot))) give_own_encoding(node.input(slot));
    }
    if (shift_zero_point(node, decision)) return;
    decision.execution = Execution::integer;
    decision.constants = encode_constants(survey_, node, plan_);
    const std::string& input = node.input(behavior.data[0]);
    if (behavior.role == Role::table) {
      plan_.activations[node.output()] = {decision.constants.at(0), node.output()};
    } else if (behavior.role == Role::layer || behavior.role == Role::arithmetic) {
      if (regions_.coded.contains(node.output()))
        give_own_encoding(node.output(), behavior.fixed_range);
    } else {
      pass_encoding_on(node, plan_.activations.at(input), decision);
    }
  }

  void pass_encoding_on(const Node& node, ActivationPlan shared, NodePlan& decision) {
    const Behavior& behavior = survey_.behavior(node);
    Encoding& encoding = shared.encoding;
    if (shared.preexisting && behavior.role == Role::rescale) {
      decision = {.reason = "its input was quantized before"};
      return;
    }
    if (behavior.role == Role::clamp) {
      // Q(clamp(x)) = Q(x) for every x exactly when both bounds saturate.
      if (encoding.code_of(behavior.lower) != encoding.codes.lowest ||
          encoding.code_of(behavior.upper) != encoding.codes.highest) {
        decision = {.reason = "no range clamps exactly as it does"};
        return;
      }
      // Rounding the zero point can put a code a little past a bound, which an output must not
      // pass.
      const Range reach = encoding.range();
      const float slack = encoding.scale() / 1000;
      if (!survey_.before_layers.contains(node.output()) &&
          (reach.lowest < behavior.lower - slack || reach.highest > behavior.upper + slack)) {
        decision = {.reason = "no code lies on its bounds"};
        return;
      }
      decision.execution = Execution::folded;
    } else if (behavior.role == Role::rescale) {
      encoding.scales[0] *= behavior.factor;
      shared.owner = survey_.observed_as(node.output());
      decision.execution = Execution::reread;
    }
    for (const std::string& name : node.outputs) plan_.activations[name] = {encoding, shared.owner};
  }

  const Survey& survey_;
  Regions regions_;
  NameMap<Range> clamped_;
  Plan plan_;
};

}  // namespace

bool matches(const Node& node, std::string_view pattern) {
  return std::ranges::any_of(node.sources,
                             [&](const std::string& name) { return name.contains(pattern); });
}

std::vector<std::string> tensors_to_observe(const Model& model) {
  // Objections only shrink the regions, so their borders always fall on tensors of these ones.
  const PlanOptions options;
  const Survey survey(model, nullptr, options);
  NameSet wanted;
  for (const std::string& name : find_regions(survey).coded)
    wanted.insert(survey.observed_as(name));
  std::vector<std::string> tensors;
  const auto add = [&](const std::string& name) {
    if (wanted.erase(name) > 0) tensors.push_back(name);
  };
  for_each_graph(model.graph, [&](const Graph& graph) {
    for (const Port& port : graph.inputs) add(port.name);
  });
  for (const Node* node : survey.index.nodes()) std::ranges::for_each(node->outputs, add);
  return tensors;
}

Plan make_plan(const Model& model, const Calibration& calibration, const PlanOptions& options) {
  const Survey survey(model, &calibration, options);
  return Planner(survey).plan();
}

}  // namespace onnxq

#include "plan/uncalibrated.h"

#include "graph/layer.h"
#include "plan/constants.h"
#include "plan/shared_weights.h"

namespace onnxq {
namespace {

/// Why ONNX Runtime has no dynamic kernel for the node; empty if it has one.
std::string_view dynamic_obstacle(const Survey& survey, const Node& node) {
  const Model& model = survey.model;
  const auto is_set = [&](const char* key) { return node.attribute<int64_t>(key, 0) != 0; };
  const auto reads_past = [&](size_t slot) { return !node.input(slot).empty(); };
  constexpr std::string_view kUnusual = "its dynamic kernel lacks a feature that it uses";
  if (node.is_any({"Conv", "ConvTranspose"})) return "ConvInteger is slower than float";
  if (is_weighted(node)) {
    const Tensor* weight = model.float_constant(node.input(1));
    const bool fits =
        node.is("Gemm") ? as_layer(model, node) && !is_set("transA") : weight && weight->rank() > 1;
    return fits ? "" : "its weight is not a plain right operand";
  }
  if (!has_weights(node)) return "it only prepares a weight";
  if (node.is("LSTM"))
    return survey.behavior(node).data.size() != 2 || is_set("layout") ? kUnusual : "";
  if (node.op == "Attention") {
    const bool unusual = node.attributes.contains("qkv_hidden_sizes") || is_set("do_rotary") ||
                         node.input(2).empty() || reads_past(5) || reads_past(6);
    return unusual ? kUnusual : "";
  }
  if (node.op == "EmbedLayerNormalization") {
    bool unusual = reads_past(8) || !node.output(2).empty();
    for (size_t slot = 2; slot <= 6; ++slot)
      unusual |= !node.input(slot).empty() && !model.float_constant(node.input(slot));
    return unusual ? kUnusual : "";
  }
  return "it has no dynamic kernel";
}

/// Rows of very different size mean inputs of very different size, which they make up for. Scales
/// by output channel would round the small rows away, and one range the small inputs.
bool has_uneven_rows(const Layer& layer) {
  if (layer.groups > 1) return false;
  TensorRanges rows = measure_ranges(layer.weight, 1 - layer.out_axis);
  TensorRanges columns = measure_ranges(layer.weight, layer.out_axis);
  const auto spread = [](std::vector<Range>& ranges) {
    std::erase(ranges, Range());
    std::ranges::sort(ranges, {}, &Range::magnitude);
    return ranges.empty() ? 1 : ranges.back().magnitude() / ranges[ranges.size() / 2].magnitude();
  };
  return spread(rows.channels) > 16 * spread(columns.channels);
}

NodePlan plan_node(const Survey& survey, const Node& node) {
  const Role role = survey.behavior(node).role;
  Objection objection =
      find_objection(survey, node).value_or(Objection{"", Storage::by_output_channel});
  if (objection.storage == Storage::untouched) return store_weights(survey, node, objection);
  const std::optional<Layer> layer = as_layer(survey.model, node);
  const bool is_wanted = survey.scheme.mode == Mode::dynamic && role != Role::table &&
                         !survey.options.float_layers.contains(node.name) &&
                         objection.storage != Storage::by_chosen_axis;
  if (is_wanted) objection.reason = dynamic_obstacle(survey, node);
  if (layer && objection.storage == Storage::by_output_channel && has_uneven_rows(*layer)) {
    objection = {"its weight's rows differ too much in size to share scales",
                 Storage::by_input_channel};
  }
  if (is_wanted && objection.reason.empty()) {
    return {.execution = Execution::dynamic,
            .constants = encode_dynamic_weights(survey, node),
            .restore = Restore::in_kernel};
  }
  NodePlan decision = store_weights(survey, node, objection);
  if (survey.scheme.mode == Mode::weights_only) decision.reason.clear();
  if (decision.constants.empty()) decision.reason = "it has no constant weight";
  return decision;
}

}  // namespace

Plan plan_without_ranges(const Model& model, const PlanOptions& options) {
  // With nothing measured, every layer is objected to, and the objection says how to store it.
  const Calibration nothing;
  PlanOptions by_row = options;
  by_row.long_regions = true;
  const Survey survey(model, &nothing, by_row);
  Plan plan{.layout = options.scheme.layout};
  for (const Node* node : survey.index.nodes()) {
    const Role role = survey.behavior(*node).role;
    if (role == Role::layer || role == Role::table || role == Role::holder)
      plan.nodes[node->name] = plan_node(survey, *node);
  }
  share_encodings(survey, plan);
  return plan;
}

}  // namespace onnxq

#include "plan/float_inputs.h"

#include "graph/layer.h"
#include "plan/constants.h"
#include "policy/policy.h"

namespace onnxq {
namespace {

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
  return spread(rows.channels) > kPolicy.uneven_ratio * spread(columns.channels);
}

}  // namespace

NodePlan plan_on_float_inputs(const Survey& survey, const Node& node, Objection objection) {
  const Scheme& scheme = survey.scheme;
  if (objection.storage == Storage::untouched) return store_weights(survey, node, objection);
  const Form form = survey.form_of(node);
  const bool wants_dynamic = is_dynamic(form) && survey.behavior(node).role != Role::table &&
                             objection.storage != Storage::by_chosen_axis;
  if (wants_dynamic) {
    objection.reason = has_weights(node) ? obstacle_to(scheme.target, form, survey.model, node)
                                         : "it only prepares a weight";
  }
  // Where there are ranges, they show uneven inputs directly. Blocks have scales along both axes.
  const bool looks_at_rows = !is_calibrated(form) &&
                             objection.storage == Storage::by_output_channel &&
                             !has_blocks(block_form(survey, node));
  const std::optional<Layer> layer = looks_at_rows ? as_layer(survey.model, node) : std::nullopt;
  if (layer && has_uneven_rows(*layer)) {
    objection.storage = Storage::by_input_channel;
    if (objection.reason.empty())
      objection.reason = "its weight's rows differ too much in size to share scales";
  }
  if (wants_dynamic && objection.reason.empty()) {
    return {.execution = Execution::dynamic,
            .is_refused = objection.is_circumstantial,
            .constants = encode_dynamic_weights(survey, node),
            .restore = Restore::in_kernel,
            .scales_rows = form == Form::by_token};
  }
  NodePlan decision = store_weights(survey, node, objection);
  if (scheme.is_weights_only()) decision.reason.clear();
  if (!scheme.is_calibrated() && decision.constants.empty() && !survey.is_assigned(node))
    decision.reason = "it has no constant weight";
  return decision;
}

}  // namespace onnxq

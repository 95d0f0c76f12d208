#include "search/options.h"

#include "plan/operators.h"

namespace onnxq {

RangeRule range_rule(const RefineOptions& options, Method method) {
  return {method, options.percentile, 1 << bit_width(options.scheme.activation_type)};
}

Split split_for(const RefineOptions& options, const Samples& samples) {
  // Agreement is a count, so a budget on it needs more samples than a choice between steps.
  return split_samples(samples, options.budget.limits_error() ? 200 : 16);
}

Assignments overridden_forms(const Model& model, const RefineOptions& options) {
  Assignments assigned;
  for_each_node(model.graph, [&](const Node& node) {
    const NodeOverride* chosen = lookup(options.overridden_nodes, node.name);
    if (!chosen && has_weights(node)) chosen = lookup(options.overridden_nodes, user_name(node));
    if (chosen) assigned[node.name] = {form_of(*chosen), std::string(kAssignedByUser)};
  });
  return assigned;
}

}  // namespace onnxq

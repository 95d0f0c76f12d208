#include "fit/draft.h"

#include "emit/emit.h"
#include "graph/layer.h"
#include "plan/operators.h"

namespace onnxq {

Draft make_draft(const Model& model, const Calibration& calibration, const PlanOptions& options) {
  Draft draft{model, make_plan(model, calibration, options)};
  for_each_node(model.graph, [&](const Node& node) {
    const ActivationPlan* input = lookup(draft.plan.activations, node.input(0));
    const std::optional<Layer> layer =
        input && input->shortfall != 0 ? as_layer(model, node) : std::nullopt;
    if (!layer || !layer->bias) return;
    draft.model.constants[node.input(2)] =
        make_vector(bias_after_shift(*layer, std::vector(layer->in_channels, input->shortfall)));
  });
  return draft;
}

std::vector<std::string> quantized_nodes(const Draft& draft) {
  std::vector<std::string> names;
  for_each_node(draft.model.graph, [&](const Node& node) {
    const NodePlan& decision = draft.plan.of(node);
    if (holds_weights(draft.model, node) &&
        (decision.execution != Execution::floating || !decision.constants.empty()))
      names.push_back(user_name(node));
  });
  return names;
}

Model emit_to_measure(const Runtime& runtime, const Draft& draft) {
  return runtime.integers == Integers::simulated ? emit_qdq(draft.model, draft.plan)
                                                 : emit(draft.model, draft.plan);
}

}  // namespace onnxq

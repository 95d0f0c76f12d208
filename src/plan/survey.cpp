#include "plan/survey.h"

#include <ranges>

#include "graph/flow.h"

namespace onnxq {

Survey::Survey(const Model& surveyed, const Calibration* measured, const PlanOptions& chosen)
    : model(surveyed),
      calibration(measured),
      options(chosen),
      index(surveyed.graph),
      before_layers(tensors_feeding_layers(surveyed)) {
  for (const Node* node : std::views::reverse(index.nodes())) {
    behaviors[node] = behavior_of(model, *node);
    if (behavior(*node).role == Role::clamp && index.sole_consumer(node->input(0)) == node) {
      clamp_outputs[node->input(0)] = observed_as(node->output());
    }
  }
  const auto has_weights = [&](const Node& node) {
    const Role role = behavior(node).role;
    return role == Role::table ||
           (role == Role::layer && std::ranges::any_of(node.inputs, [&](const std::string& name) {
              return model.constant(name);
            }));
  };
  learned = tensors_downstream(model, {}, has_weights);
  NameSet inputs;
  for (const Port& port : model.graph.inputs) {
    // Narrow integers are pixels or audio; wide ones are indices, lengths and masks.
    const DataType type = port.type.element;
    if (is_floating(type) || (type != DataType::boolean && bit_width(type) <= 16))
      inputs.insert(port.name);
  }
  signals = tensors_downstream(model, std::move(inputs), has_weights);
}

const std::string& Survey::observed_as(const std::string& name) const {
  const std::string* output = lookup(clamp_outputs, name);
  return output ? *output : name;
}

const TensorStatistics* Survey::statistics(const std::string& name) const {
  return calibration ? lookup(calibration->statistics, observed_as(name)) : nullptr;
}

}  // namespace onnxq

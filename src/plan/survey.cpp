#include "plan/survey.h"

#include <ranges>

#include "graph/flow.h"
#include "graph/layer.h"
#include "plan/coverage.h"
#include "plan/fused_tensors.h"

namespace onnxq {
namespace {

/// The slots of the large constants that a node without weights of its own turns into a layer's
/// weight, as a modulated convolution does, or picks rows from on their way to a layer.
std::vector<size_t> indirect_weights(const Survey& survey, const Node& node) {
  const bool picks = selects_values(node) && survey.before_layers.contains(node.output());
  const bool computes = survey.needs.weights.contains(node.output()) &&
                        node.is_any({"Add", "Concat", "Div", "Mul", "Sub", "Where"});
  std::vector<size_t> slots;
  for (size_t slot = 0; slot < node.inputs.size() && (picks || computes); ++slot) {
    const Tensor* constant = survey.model.float_constant(node.input(slot));
    if (constant && constant->size() >= kLargeWeight && constant->rank() >= 2 &&
        !(node.is("Div") && slot == 1) && !survey.needs.positions.contains(node.input(slot)))
      slots.push_back(slot);
  }
  return slots;
}

bool is_narrow(const Target& target, const Node& node) {
  return std::ranges::contains(target.narrow_operators, node.op);
}

/// A node that only moves or clamps codes keeps its input's type.
NameSet find_wide_tensors(const Survey& survey) {
  NameSet wide;
  for (const Node* node : survey.index.nodes()) {
    for (const std::string& name : node->inputs) {
      if (survey.form_of(*node) == Form::wide && !survey.index.producer(name)) wide.insert(name);
    }
  }
  for (const Node* node : survey.index.nodes()) {
    const Role role = survey.behavior(*node).role;
    const bool follows_input = role == Role::movement || role == Role::clamp;
    const bool is_widened =
        survey.form_of(*node) == Form::wide && !is_narrow(survey.scheme.target, *node);
    if (follows_input ? wide.contains(node->input(0)) : is_widened)
      wide.insert_range(node->outputs);
  }
  return wide;
}

}  // namespace

Survey::Survey(const Model& surveyed, const Calibration* measured, const PlanOptions& chosen)
    : model(surveyed),
      calibration(measured),
      options(chosen),
      index(surveyed.graph),
      before_layers(tensors_feeding_layers(surveyed)),
      tied_weights(onnxq::tied_weights(surveyed)),
      needs(find_precision_needs(surveyed, index)),
      fused(find_fused_tensors(scheme.target, surveyed, index)) {
  for (const Node* node : std::views::reverse(index.nodes())) {
    behaviors[node] = behavior_under(scheme, model, index, *node);
    if (behavior(*node).role != Role::table && scheme.coverage != Coverage::everything) {
      if (std::vector<size_t> slots = indirect_weights(*this, *node); !slots.empty())
        behaviors[node] = {
            .role = Role::holder, .data = std::move(slots), .channel_axis = std::nullopt};
    }
    if (const std::optional<Layer> layer = as_layer(model, *node))
      most_channels = std::max(most_channels, std::min(layer->in_channels, layer->out_channels));
    if (behavior(*node).role == Role::clamp && index.sole_consumer(node->input(0)) == node) {
      clamp_outputs[node->input(0)] = observed_as(node->output());
    }
  }
  const auto is_learned = [&](const Node& node) {
    const Role role = behavior_of(model, node).role;
    return role == Role::table || role == Role::holder ||
           (role == Role::layer && std::ranges::any_of(node.inputs, [&](const std::string& name) {
              return model.constant(name);
            }));
  };
  learned = tensors_downstream(model, {}, is_learned);
  for (const Node* node : std::views::reverse(index.nodes())) {
    const std::string& name = node->output();
    const auto reads_a_setting = [&](const Node* reader) {
      const auto is_data = [&](size_t slot) { return reader->input(slot) == name; };
      return settings.contains(reader->output()) ||
             (behavior(*reader).role != Role::holder &&
              std::ranges::none_of(behavior(*reader).data, is_data));
    };
    if (!learned.contains(name) && !index.is_output(name) &&
        std::ranges::all_of(index.consumers(name), reads_a_setting))
      settings.insert(name);
  }
  NameSet inputs;
  for (const Port& port : model.graph.inputs) {
    if (port.default_value) replaceable.insert(port.name);
    // Narrow integers are pixels or audio; wide ones are indices, lengths and masks.
    const DataType type = port.type.element;
    if (is_floating(type) || (type != DataType::boolean && bit_width(type) <= 16))
      inputs.insert(port.name);
  }
  if (!replaceable.empty()) replaceable = tensors_downstream(model, std::move(replaceable));
  signals = tensors_downstream(model, std::move(inputs), is_learned);
  for (const Node* node : index.nodes()) {
    const std::string* scores = unmasked(node->output());
    for (const std::string& name : node->inputs) {
      if (scores && name != *scores) masks.insert(name);
    }
  }
  if (!masks.empty())
    masks = tensors_upstream(model, std::move(masks), [](const Node&) { return false; });
  if (scheme.target.mixes_widths()) wide = find_wide_tensors(*this);
}

const std::string* Survey::unmasked(const std::string& name) const {
  const Node* node = index.producer(name);
  const Node* reader = index.sole_consumer(name);
  if (scheme.coverage != Coverage::everything || !node || !node->is_any({"Add", "Where"}) ||
      !reader || !reader->is("Softmax"))
    return nullptr;
  const std::string& first = node->input(node->inputs.size() - 2);
  const std::string& second = node->inputs.back();
  if (learned.contains(first) == learned.contains(second)) return nullptr;
  return learned.contains(first) ? &first : &second;
}

const std::string& Survey::observed_as(const std::string& name) const {
  const std::string* output = lookup(clamp_outputs, name);
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): names live in the model.
  return output ? *output : name;
}

const TensorOverride* Survey::override_of(const std::string& name) const {
  const TensorOverride* own = lookup(scheme.overrides, name);
  return own ? own : lookup(scheme.overrides, observed_as(name));
}

DataType Survey::activation_type(const std::string& name) const {
  const TensorOverride* chosen = override_of(name);
  if (chosen && chosen->type) return *chosen->type;
  if (!scheme.target.mixes_widths()) return scheme.activation_type;
  const Node* writer = index.producer(name);
  if (writer && is_narrow(scheme.target, *writer)) return DataType::uint8;
  return wide.contains(name) ? DataType::uint16 : scheme.activation_type;
}

const TensorStatistics* Survey::statistics(const std::string& name) const {
  return calibration ? lookup(calibration->statistics, observed_as(name)) : nullptr;
}

}  // namespace onnxq

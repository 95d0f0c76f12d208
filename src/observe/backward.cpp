#include "observe/backward.h"

#include <ranges>

#include "graph/flow.h"
#include "observe/gradient_rules.h"
#include "plan/operators.h"

namespace onnxq {
namespace {

void accumulate(Gradients& gradients, const std::string& name, const Tensor& part) {
  const auto [entry, is_new] = gradients.try_emplace(name, part);
  if (!is_new) entry->second = tensor_of(part.shape, array_of(entry->second) + array_of(part));
}

/// The noise at the model's outputs if the node's outputs had as much noise as signal.
double relative_gain(const BackwardStep& step) {
  double gain = 0;
  for (size_t slot = 0; slot < step.gradients.size(); ++slot) {
    if (step.gradients[slot].type == DataType::undefined) continue;
    const Recorded& output = step.tape.at(step.node.output(slot));
    gain += array_of(step.gradients[slot]).cast<double>().square().sum() * output.energy /
            std::max(output.size(), 1.0);
  }
  return gain;
}

std::vector<Tensor> apply_rule(const BackwardStep& step) {
  const GradientRule* rule = find_gradient_rule(step.node);
  try {
    if (rule) return rule->apply(step);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // A use of the operator that its rule does not cover.
  }
  return {};
}

}  // namespace

Tensor random_signs(const Shape& shape, double size, std::mt19937_64& random) {
  const TensorBuffer buffer = allocate_tensor(DataType::float32, shape);
  const std::span<float> values = buffer.values<float>();
  const std::array both{static_cast<float>(size), static_cast<float>(-size)};
  uint64_t bits = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    bits = i % 64 == 0 ? random() : bits >> 1;
    values[i] = both[bits & 1];
  }
  return buffer.tensor;
}

TapeNeeds find_tape_needs(const Model& model, NameSet outputs) {
  NameSet inputs;
  for (const Port& port : model.graph.inputs) {
    // Narrow integers are pixels or audio, which a Cast turns into a signal.
    if (is_floating(port.type.element) || bit_width(port.type.element) <= 16)
      inputs.insert(port.name);
  }
  const NameSet varying = tensors_downstream(
      model, std::move(inputs), [&](const Node& node) { return holds_weights(model, node); });
  TapeNeeds needs{tensors_upstream(model, std::move(outputs), {})};
  std::erase_if(needs.carriers, [&](const std::string& name) {
    const DataType type = model.type_of(name).element;
    return !varying.contains(name) || (!is_floating(type) && type != DataType::undefined);
  });
  needs.shapes = needs.carriers;
  for_each_node(model.graph, [&](const Node& node) {
    const GradientRule* rule = find_gradient_rule(node);
    const auto carries = [&](const std::string& name) { return needs.carriers.contains(name); };
    if (!rule || rule->reads == Reads::shapes || std::ranges::none_of(node.outputs, carries))
      return;
    if (rule->reads == Reads::output || rule->reads == Reads::both)
      needs.values.insert(node.output());
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      const std::string& name = node.input(slot);
      needs.shapes.insert(name);
      if (rule->reads == Reads::settings ? !carries(name) || !is_data(node, slot)
                                         : rule->reads != Reads::output)
        needs.values.insert(name);
    }
  });
  return needs;
}

void run_backward(const Device& device, const Model& model, const NameSet& carriers, Tape& tape,
                  Gradients gradients, std::mt19937_64& random, const BackwardVisitor& visit) {
  const auto take = [&](const std::string& name) {
    const auto entry = gradients.extract(name);
    if (!entry || !tape.contains(name)) return Tensor();
    visit.tensor(name, entry.mapped());
    return entry.mapped();
  };
  const Index index(model.graph);
  for (const Node* node : std::views::reverse(index.nodes())) {
    BackwardStep step{device, model, carriers, tape, *node};
    for (const std::string& name : node->outputs) step.gradients.push_back(take(name));
    if (std::ranges::all_of(step.gradients, [](const Tensor& tensor) { return !tensor.data; }))
      continue;
    std::vector<std::string> sources = node->inputs;
    std::vector<Tensor> parts = apply_rule(step);
    parts.resize(sources.size());
    for (const Subgraph& subgraph : node->subgraphs) {
      for (size_t slot = 0; slot < subgraph.graph.outputs.size(); ++slot) {
        sources.push_back(subgraph.graph.outputs[slot].name);
        parts.push_back(node->is("If") ? step.gradients.at(slot) : Tensor());
      }
    }
    std::optional<double> gain;
    for (size_t slot = 0; slot < sources.size(); ++slot) {
      const Recorded* source =
          carriers.contains(sources[slot]) ? lookup(tape, sources[slot]) : nullptr;
      if (!source || (node->is("If") && !parts[slot].data)) continue;
      if (!parts[slot].data || parts[slot].shape != source->shape) {
        if (!gain) gain = relative_gain(step);
        parts[slot] = random_signs(
            source->shape, source->energy > 0 ? std::sqrt(*gain / source->energy) : 0, random);
      }
      accumulate(gradients, sources[slot], parts[slot]);
    }
    if (step.gradients[0].data)
      visit.node(*node, step.gradients[0], parts.empty() ? Tensor() : parts[0]);
    for (const std::string& name : node->outputs) tape.erase(name);
  }
  for_each_graph(model.graph, [&](const Graph& graph) {
    for (const Port& port : graph.inputs) take(port.name);
  });
}

}  // namespace onnxq

#include "measure/criteria.h"

#include "core/text.h"
#include "graph/edit.h"
#include "graph/layer.h"
#include "measure/output_parts.h"
#include "plan/qdq_nodes.h"
#include "task/head.h"
#include "task/infer.h"

namespace onnxq {
namespace {

/// The axis of the classes, if the tensor looks like a classifier's answer.
std::optional<int> class_axis_of(const Model& model, const Index& index,
                                 const std::string& tensor) {
  const std::string name = lowercase(tensor);
  const Node* node = producer_behind(
      index, tensor, [](const Node& last) { return last.is_any({"Cast", "Identity"}); });
  if (node && node->op == "ZipMap") return -1;
  if (node && node->is_any({"Softmax", "LogSoftmax"}))
    return static_cast<int>(node->attribute<int64_t>("axis", -1));
  if (name.contains("logit")) return model.rank_of(tensor) == 4 ? 1 : -1;
  const bool is_embedding =
      name.contains("embed") || name.contains("feat") || name.contains("hidden");
  for (int step = 0; step < 4 && node &&
                     node->is_any({"Add", "Flatten", "Reshape", "Squeeze", "GlobalAveragePool"});
       ++step) {
    node = index.producer(node->input(0));
  }
  const bool ends_a_classifier =
      node && (is_weighted(*node) || node->is("Softmax")) && model.rank_of(tensor) == 2;
  return ends_a_classifier && !is_embedding ? std::optional(-1) : std::nullopt;
}

bool holds_probabilities(const Index& index, const std::string& tensor) {
  const Node* node = head_of(index, tensor);
  return node && node->is_any({"Softmax", "Sigmoid"});
}

std::vector<Criterion> choose_tensors(const Model& model, const ChoiceMap& map, TaskName task) {
  std::vector<Criterion> judged;
  std::vector<std::string> dependent;
  for (const Port& port : model.graph.outputs) {
    const bool follows_choice = map.after_choices.contains(port.name);
    if (follows_choice) dependent.push_back(port.name);
    // With the choices given, an output that depends on nothing else would be equal by design.
    if (!follows_choice || map.continuous.contains(port.name))
      judged.push_back({.tensor = port.name,
                        .is_ignored = task == TaskName::language_model && is_cache(port.name)});
  }
  for (size_t i = 0; i < map.choices.size(); ++i) {
    for (const std::string& name : all_reads(map.choices[i].node)) {
      const DataType type = model.type_of(name).element;
      if (map.continuous.contains(name) && (is_floating(type) || type == DataType::undefined) &&
          !std::ranges::contains(judged, name, &Criterion::tensor))
        judged.push_back({name, dependent, i});
    }
  }
  return judged;
}

/// The tensor of `model` that holds what a choice reads as `criterion` in the float model. Exposing
/// what an integer kernel writes would stop its fusion, so it is the dequantized one.
std::string locate(Model& model, const Criterion& criterion, const Node& chooser) {
  const auto slot = static_cast<size_t>(std::ranges::find(chooser.inputs, criterion.tensor) -
                                        chooser.inputs.begin());
  const Node* same = find_same_node(model, chooser);
  if (same && slot < chooser.inputs.size()) return same->input(slot);
  // A subgraph reads it, through a DequantizeLinear of its own.
  const Index index(model.graph);
  for (const char* suffix : {"_QuantizeLinear_Output", "_quantized"}) {
    for (const Node* reader : index.consumers(criterion.tensor + suffix)) {
      if (is_dequantize(*reader))
        return append_node(model, model.graph.nodes, reader->op, reader->inputs, criterion.tensor);
    }
  }
  if (index.graph_of(criterion.tensor) == &model.graph) return criterion.tensor;
  for (const Node* node : index.nodes()) {
    if (is_dequantize(*node) && node->output().starts_with(criterion.tensor + "_"))
      return append_node(model, model.graph.nodes, node->op, node->inputs, criterion.tensor);
  }
  fail("the quantized model lacks tensor {}", quote(criterion.tensor));
}

/// The declared output of that name, or else a port whose type the runtime will find.
Port port_for(const Model& model, const std::string& name) {
  const auto declared = std::ranges::find(model.graph.outputs, name, &Port::name);
  return declared != model.graph.outputs.end() ? *declared : Port{name};
}

}  // namespace

size_t Criteria::position_of(const std::string& tensor) const {
  const std::vector<Port>& outputs = reference.graph.outputs;
  return static_cast<size_t>(std::ranges::find(outputs, tensor, &Port::name) - outputs.begin());
}

Model with_judged_outputs(Model model, const Criteria& criteria) {
  if (criteria.choices.empty()) return model;
  std::vector<Port> outputs;
  for (const Criterion& criterion : criteria.judged) {
    if (!criterion.read_by) {
      outputs.push_back(port_for(model, criterion.tensor));
      continue;
    }
    const std::string name = locate(model, criterion, criteria.choices[*criterion.read_by].node);
    outputs.push_back({append_node(model, model.graph.nodes, "Identity", {name}, "onnxq_judged")});
  }
  for (const std::string& name : force_choices(model, criteria.choices)) outputs.push_back({name});
  model.graph.outputs = std::move(outputs);
  remove_dead_code(model);
  return model;
}

Sample with_choices(Sample sample, const Criteria& criteria, std::span<const Tensor> reference) {
  for (size_t i = 0; i < criteria.choices.size(); ++i)
    sample.push_back(
        {choice_input(i), reference[criteria.position_of(criteria.choices[i].tensor())]});
  return sample;
}

Criteria choose_criteria(const Model& prepared, TaskName task) {
  const Index index(prepared.graph);
  ChoiceMap map = find_choices(prepared);
  Criteria criteria{.judged = choose_tensors(prepared, map, task),
                    .choices = std::move(map.choices),
                    .reference = prepared};
  Model& reference = criteria.reference;
  std::vector<Port>& outputs = reference.graph.outputs;
  outputs.clear();
  for (const Criterion& criterion : criteria.judged)
    outputs.push_back(port_for(prepared, criterion.tensor));
  for (Criterion& criterion : criteria.judged) {
    criterion.holds_probabilities = holds_probabilities(index, criterion.tensor);
    criterion.is_waveform = task == TaskName::audio && !criterion.read_by;
    if (!criterion.read_by) criterion.class_axis = class_axis_of(prepared, index, criterion.tensor);
    if (!is_floating(prepared.type_of(criterion.tensor).element) || criterion.is_ignored) continue;
    if (std::optional<OutputParts> parts =
            label_parts(reference, index, criterion.tensor, reference.graph.nodes)) {
      criterion.labels = outputs.size();
      criterion.part_names = std::move(parts->names);
      outputs.push_back({parts->labels, {DataType::float32}});
    }
  }
  const auto expose = [&](const std::string& name) {
    if (criteria.position_of(name) == outputs.size()) outputs.push_back(port_for(prepared, name));
  };
  for (const DiscreteChoice& choice : criteria.choices) expose(choice.tensor());
  for (const Port& port : prepared.graph.outputs)
    expose(criteria.model_outputs.emplace_back(port.name));
  criteria.are_plain_outputs =
      criteria.choices.empty() && outputs.size() == prepared.graph.outputs.size();
  return criteria;
}

}  // namespace onnxq

#include "analyze/criteria.h"

#include "analyze/output_parts.h"
#include "core/text.h"
#include "graph/edit.h"
#include "graph/flow.h"
#include "graph/layer.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

/// The axis of the classes, if the tensor looks like a classifier's answer.
std::optional<int> class_axis_of(const Model& model, const Index& index,
                                 const std::string& tensor) {
  const std::string name = lowercase(tensor);
  const Node* node = index.producer(tensor);
  if (node && node->is("Cast")) node = index.producer(node->input(0));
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
  const Node* node = index.producer(tensor);
  while (node && node->is_any({"Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}))
    node = index.producer(node->input(0));
  return node && node->is_any({"Softmax", "Sigmoid"});
}

/// The nearest learned float tensors behind a node's inputs.
std::vector<std::string> float_sources(const Model& model, const Index& index, const Node& node,
                                       const NameSet& learned) {
  std::vector<std::string> sources;
  std::vector<std::string> pending(node.inputs.rbegin(), node.inputs.rend());
  for (NameSet seen; !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (!learned.contains(name) || !seen.insert(name).second) continue;
    if (is_floating(model.type_of(name).element)) {
      sources.push_back(name);
    } else if (const Node* producer = index.producer(name)) {
      pending.insert(pending.end(), producer->inputs.begin(), producer->inputs.end());
    }
  }
  return sources;
}

std::vector<Criterion> choose_tensors(const Model& model, const Index& index) {
  const NameSet learned = tensors_downstream(model, {}, is_weighted);
  const auto selects = [&](const Node& node) {
    // TopK orders by the data: two near scores that swap would count as a large error in each box.
    const bool reorders = node.is("TopK") && !index.consumers(node.output(1)).empty();
    return (reorders || node.is_any({"NonMaxSuppression", "NonZero", "Compress", "Unique"})) &&
           std::ranges::any_of(node.inputs,
                               [&](const std::string& name) { return learned.contains(name); });
  };
  const NameSet selected = tensors_downstream(model, {}, selects);
  std::vector<Criterion> judged;
  std::vector<std::string> replaced;
  const auto judge = [&](const std::string& name, DataType type,
                         std::vector<std::string> stands_for) {
    if (std::ranges::find(judged, name, &Criterion::tensor) == judged.end())
      judged.push_back({name, type, std::move(stands_for)});
  };
  for (const Port& port : model.graph.outputs) {
    if (selected.contains(port.name) || !is_numeric(port.type.element)) {
      replaced.push_back(port.name);
    } else {
      judge(port.name, port.type.element, {});
    }
  }
  if (replaced.empty()) return judged;
  // The last tensors before the selection, or before a map or sequence that cannot be compared.
  const auto is_lost = [&](const std::string& name) {
    return selected.contains(name) ||
           (index.is_output(name) && !is_numeric(model.type_of(name).element));
  };
  for (const Node& node : model.graph.nodes) {
    if (!is_lost(node.output())) continue;
    for (const std::string& name : float_sources(model, index, node, learned)) {
      if (!is_lost(name)) judge(name, model.type_of(name).element, replaced);
    }
  }
  return judged;
}

}  // namespace

Model with_judged_outputs(Model model, const std::vector<Criterion>& judged) {
  std::vector<Port> outputs;
  for (const Criterion& criterion : judged) {
    const auto declared = std::ranges::find(model.graph.outputs, criterion.tensor, &Port::name);
    if (declared != model.graph.outputs.end()) {
      outputs.push_back(*declared);
      continue;
    }
    // Exposing what an integer kernel writes would stop its fusion, so read the codes back instead.
    std::string name = criterion.tensor;
    const Index index(model.graph);
    const Node* quantizer = index.sole_consumer(name);
    if (quantizer && is_quantize(*quantizer)) {
      const std::vector inputs{quantizer->output(), quantizer->input(1), quantizer->input(2)};
      name = append_node(model, model.graph.nodes, "DequantizeLinear", inputs, name);
    } else if (!index.graph_of(name)) {
      name += "_DequantizeLinear_Output";  // A second reading of another tensor's codes.
    }
    outputs.push_back({name, {criterion.type}});
  }
  if (!outputs.empty()) model.graph.outputs = std::move(outputs);
  remove_dead_code(model);
  return model;
}

Criteria choose_criteria(const Model& prepared) {
  const Index index(prepared.graph);
  Criteria criteria{.judged = choose_tensors(prepared, index)};
  Model& reference = criteria.reference = with_judged_outputs(prepared, criteria.judged);
  for (Criterion& criterion : criteria.judged) {
    if (!is_floating(criterion.type)) continue;
    criterion.holds_probabilities = holds_probabilities(index, criterion.tensor);
    if (criterion.stands_for.empty())
      criterion.class_axis = class_axis_of(prepared, index, criterion.tensor);
    if (std::optional<OutputParts> parts =
            label_parts(reference, index, criterion.tensor, reference.graph.nodes)) {
      criterion.labels = reference.graph.outputs.size();
      criterion.part_names = std::move(parts->names);
      reference.graph.outputs.push_back({parts->labels, {DataType::float32}});
    }
  }
  criteria.are_plain_outputs = std::ranges::equal(reference.graph.outputs, prepared.graph.outputs,
                                                  {}, &Port::name, &Port::name);
  return criteria;
}

}  // namespace onnxq

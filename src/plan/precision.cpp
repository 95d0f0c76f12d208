#include "plan/precision.h"

#include <ranges>

#include "graph/flow.h"
#include "graph/layer.h"
#include "plan/operators.h"
#include "policy/policy.h"

namespace onnxq {
namespace {

/// The inputs whose errors reach the node's output about as they are. A function that saturates or
/// normalizes has none.
std::span<const std::string> carried_inputs(const Node& node) {
  if (selects_values(node) ||
      node.is_any({"Abs", "AveragePool", "Cast", "Clip", "CumSum", "DFT", "Neg", "Pad", "Pow",
                   "Reciprocal", "ReduceL1", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum",
                   "ReduceSumSquare", "Relu", "STFT", "Sqrt"}))
    return std::span(node.inputs).first(1);
  if (node.is_any({"Add", "Concat", "Div", "Max", "Min", "Mul", "Sub", "Sum", "Where"}))
    return node.inputs;
  return {};
}

/// Activations spelled out with these functions are as tame as any other: the sine that Snake
/// squares, and the exponential of a Softmax, Sigmoid, Softplus or ELU.
bool is_part_of_an_activation(const Model& model, const Index& index, const Node& node) {
  const auto any_reader = [&](const auto& test) {
    return std::ranges::any_of(index.consumers(node.output()),
                               [&](const Node* n) { return test(*n); });
  };
  if (node.is("Sin")) {
    return any_reader([&](const Node& reader) {
      return (reader.is("Pow") && model.scalar(reader.input(1)) == 2) ||
             (reader.is("Mul") && reader.input(0) == reader.input(1));
    });
  }
  const auto shifts_by_one = [&](const Node& other) {
    return other.is_any({"Add", "Sub"}) &&
           (model.scalar(other.input(0)) == 1 || model.scalar(other.input(1)) == 1);
  };
  if (node.is("Exp"))
    return any_reader(
        [&](const Node& reader) { return reader.is("ReduceSum") || shifts_by_one(reader); });
  // Log(1 + x) and Log(sum of Exp(x)) stay away from zero.
  const Node* before = node.is("Log") ? index.producer(node.input(0)) : nullptr;
  if (before && before->is("Add") && shifts_by_one(*before)) return true;
  return before && before->is("ReduceSum") &&
         std::ranges::any_of(before->inputs, [&](const std::string& name) {
           return index.producer(name) && index.producer(name)->is("Exp");
         });
}

/// The slot of an input that holds positions, if the operator has one.
std::optional<size_t> position_slot(const Node& node) {
  if (node.is_any({"GridSample", "MaxRoiPool", "RoiAlign"})) return 1;
  if (node.is_any({"DeformConv", "Resize"})) return 2;
  const auto cast_to = static_cast<DataType>(node.attribute<int64_t>("to", 1));
  if (node.is_any({"Ceil", "Floor", "LogSoftmax", "NonMaxSuppression", "Round", "Softmax"}) ||
      (node.is("Cast") && !is_floating(cast_to)))
    return 0;
  return std::nullopt;
}

/// For each tensor, the most layers on any path to it.
NameMap<int> layer_depths(const Index& index) {
  NameMap<int> depths;
  for (const Node* node : index.nodes()) {
    int depth = 0;
    for (const std::string& name : all_reads(*node)) depth = std::max(depth, depths[name]);
    for (const std::string& name : node->outputs)
      depths[name] = depth + (has_weights(*node) ? 1 : 0);
  }
  return depths;
}

}  // namespace

PrecisionNeeds find_precision_needs(const Model& model, const Index& index) {
  PrecisionNeeds needs;
  const NameMap<int> depths = layer_depths(index);
  for (const Node* node : std::views::reverse(index.nodes())) {
    const std::span<const std::string> carried = carried_inputs(*node);
    for (const std::string& output : node->outputs) {
      if (const std::string* found = lookup(needs.magnified, output)) {
        const std::string cause = *found;
        for (const std::string& name : carried) needs.magnified.emplace(name, cause);
        if (cause == "Log" && is_weighted(*node) && node->input(2).empty() &&
            depths.at(output) <= kPolicy.front_end_depth) {
          for (const std::string& name : node->inputs) needs.magnified.emplace(name, cause);
        }
      }
      if (needs.positions.contains(output)) needs.positions.insert(carried.begin(), carried.end());
      if (needs.weights.contains(output)) needs.weights.insert(carried.begin(), carried.end());
    }
    if (node->is_any({"Cos", "Exp", "Log", "Sin", "Tan"}) &&
        !is_part_of_an_activation(model, index, *node))
      needs.magnified.emplace(node->input(0), node->op);
    if (const std::optional<size_t> slot = position_slot(*node))
      needs.positions.insert(node->input(*slot));
    if (is_weighted(*node) || node->is_any({"GRU", "LSTM", "RNN"}))
      needs.weights.insert(node->input(1));
    if (node->is_any({"GRU", "LSTM", "RNN"})) needs.weights.insert(node->input(2));
    if (node->is("Einsum")) needs.weights.insert(node->input(1));
  }
  return needs;
}

}  // namespace onnxq

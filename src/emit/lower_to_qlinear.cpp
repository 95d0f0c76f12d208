// The inputs of the com.microsoft operators are as in ONNX Runtime's docs/ContribOperators.md.
#include <ranges>

#include "emit/kernel_nodes.h"
#include "emit/passes.h"
#include "graph/edit.h"
#include "graph/index.h"
#include "plan/operators.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

/// An integer node with the DQ on each of its data inputs and the Q, if any, on each output.
struct Unit {
  Role role = Role::none;
  DataType type = DataType::undefined;  ///< Of its first operand.
  std::map<size_t, Coded> inputs;
  std::vector<Coded> outputs;
};

Coded coded_by(Model& model, const Node& step, const std::string& codes) {
  std::string zero_point = step.input(2);
  if (zero_point.empty() && code_type(model, step) != DataType::int32) {
    zero_point =
        add_constant(model, codes, "_zero_point", convert(make_scalar(0), code_type(model, step)));
  }
  return {codes, step.input(1), zero_point};
}

/// Also marks the node's Qs as erased, since the node is to write their codes.
std::optional<Unit> take_unit(Model& model, const MutableIndex& index, const Node& node,
                              const NodePlan& decision) {
  Unit unit{behavior_of(model, node).role};
  // A table now comes from a DQ, so it counts as data movement.
  const bool is_layer = node.is_any({"Conv", "Gemm", "MatMul"});
  const bool moves = unit.role == Role::movement;
  const Target& runtime = target_named(TargetName::ort_cpu);
  const bool computes = unit.role == Role::arithmetic && find_kernel(runtime, Form::integer, node);
  if (!is_layer && (!(moves || computes) || !behavior_on(runtime, model, node).objection.empty()))
    return std::nullopt;
  std::vector<size_t> slots = decision.coded_inputs;
  slots.append_range(std::views::keys(decision.constants));
  std::ranges::sort(slots);
  const Node* first = nullptr;
  for (const size_t slot : slots) {
    const Node* source = index.producer(node.input(slot));
    if (!source || !is_dequantize(*source)) return std::nullopt;
    if (!first) unit.type = code_type(model, *(first = source));
    const DataType type = code_type(model, *source);
    const bool fits = is_layer && slot > 0
                          ? type == DataType::int8 || slot == 2 || type == unit.type
                          : type == unit.type;
    if (!fits) return std::nullopt;
    unit.inputs[slot] = coded_by(model, *source, source->input(0));
  }
  if (node.is("DepthToSpace") && unit.type != DataType::uint8) return std::nullopt;
  std::vector<Node*> sinks;
  for (const std::string& name : node.outputs) {
    Node* sink = index.sole_consumer(name);
    const bool fits = sink && is_quantize(*sink) && code_type(model, *sink) == unit.type &&
                      (!moves || read_encoding(model, *sink) == read_encoding(model, *first));
    if (fits) sinks.push_back(sink);
    if (!fits && !node.is_any({"Gemm", "MatMul"})) return std::nullopt;
  }
  for (Node* sink : sinks) {
    unit.outputs.push_back(coded_by(model, *sink, sink->output()));
    mark_erased(*sink);
  }
  return unit;
}

std::vector<std::string> kernel_inputs(const Node& node, const Unit& unit) {
  const Coded output = unit.outputs.empty() ? Coded() : unit.outputs.front();
  const Coded* bias = unit.role == Role::layer ? lookup(unit.inputs, 2) : nullptr;
  const std::vector<std::string> written{output.scale, output.zero_point};
  std::vector<std::string> inputs;
  if (node.is("Where")) inputs = {node.input(0)};
  if (node.is("Concat")) inputs = written;
  for (const Coded& input : std::views::values(unit.inputs)) {
    if (&input != bias) inputs.insert(inputs.end(), {input.codes, input.scale, input.zero_point});
  }
  if (node.is("Gemm")) inputs.push_back(bias ? bias->codes : "");
  if (!node.is("Concat")) inputs.append_range(written);
  if (node.is("Conv") && bias) inputs.push_back(bias->codes);
  return inputs;
}

void lower(Model& model, Node node, const Unit& unit, std::vector<Node>& nodes) {
  if (node.is("MatMul") && unit.outputs.empty()) {
    return append_integer_product(model, node, unit.inputs.at(0), unit.inputs.at(1), node.output(),
                                  nodes);
  }
  for (size_t i = 0; i < unit.outputs.size(); ++i) {
    model.types[unit.outputs[i].codes] = {unit.type, model.type_of(node.outputs[i]).shape};
    node.outputs[i] = unit.outputs[i].codes;
  }
  if (unit.role == Role::movement) {
    node.inputs[0] = unit.inputs.at(0).codes;
    return nodes.push_back(std::move(node));
  }
  Node kernel = as_kernel(model, node, node.is("Gemm") ? "QGemm" : "QLinear" + node.op,
                          kernel_inputs(node, unit));
  if (node.is("Softmax")) {
    kernel.attributes.emplace("axis", int64_t{-1});
    kernel.attributes["opset"] = int64_t{model.opset()};
  }
  if (!node.is_any({"Conv", "MatMul"})) move_to_contrib_domain(model, kernel);
  nodes.push_back(std::move(kernel));
}

}  // namespace

void lower_to_qlinear(Model& model, const Plan& plan) {
  NameMap<Unit> units;
  const MutableIndex index(model.graph);
  for (const Node* node : index.nodes()) {
    const NodePlan& decision = plan.of(*node);
    if (decision.execution != Execution::integer) continue;
    if (std::optional<Unit> unit = take_unit(model, index, *node, decision))
      units[node->name] = *std::move(unit);
  }
  erase_marked_nodes(model);
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    const Unit* unit = lookup(units, node.name);
    unit ? lower(model, std::move(node), *unit, nodes) : nodes.push_back(std::move(node));
  });
  remove_dead_code(model);
}

}  // namespace onnxq

#include "emit/passes.h"
#include "graph/edit.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "plan/operators.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

bool is_dequantized(const MutableIndex& index, const std::string& name) {
  const Node* producer = index.producer(name);
  return producer && is_dequantize(*producer);
}

/// Whether a Q reads the tensor, directly or after a clamp.
bool is_quantized(const MutableIndex& index, const std::string& name) {
  const Node* reader = index.sole_consumer(name);
  if (reader && reader->is_any({"Relu", "Clip"})) reader = index.sole_consumer(reader->output());
  return reader && is_quantize(*reader);
}

/// With static shapes, MatMulAddFusion turns a MatMul and its vector bias into a Gemm, whose float
/// bias keeps it from an integer kernel. It leaves a bias of shape [1, N] alone.
void keep_bias_apart(Model& model, Node& add, const std::string& product) {
  const std::optional<Shape> shape = model.type_of(product).shape;
  const auto is_static = [](const Port& port) {
    return port.type.shape.and_then(checked_size).has_value();
  };
  if (!shape || shape->size() < 3 ||
      !(checked_size(*shape) || std::ranges::all_of(model.graph.inputs, is_static)))
    return;
  for (std::string& name : add.inputs) {
    const Tensor* bias = model.float_constant(name);
    if (bias && bias->rank() == 1)
      name = add_constant(model, name, "_row", reshaped(*bias, {1, bias->shape[0]}));
  }
}

/// The runtime gives an integer kernel to any operator that it finds between a DQ and a Q, and even
/// quantizes a float layer there, per tensor and without regard to saturation.
bool would_be_fused(const Model& model, const Plan& plan, const MutableIndex& index,
                    const Node& node) {
  if (!is_dequantized(index, node.input(0))) return false;
  if (!is_weighted(node)) {
    const Behavior behavior = behavior_of(model, node);
    const bool computes = behavior.role == Role::arithmetic || !behavior.objection.empty();
    return computes && is_quantized(index, node.output());
  }
  // The plan knows only the user's own nodes: with such a weight, the layer was quantized before.
  const Node* weight = index.producer(node.input(1));
  return !(weight && is_dequantize(*weight) &&
           (node.is("ConvTranspose") || plan.nodes.contains(weight->name)));
}

}  // namespace

void add_fusion_guards(Model& model, const Plan& plan) {
  const MutableIndex index(model.graph);
  NameSet to_shield;
  for (const Node* node : index.nodes()) {
    const NodePlan* decision = lookup(plan.nodes, node->name);
    if (!decision) continue;
    if (decision->execution == Execution::floating) {
      if (decision->coded_inputs.empty() && would_be_fused(model, plan, index, *node))
        to_shield.insert(node->name);
    } else if (is_weighted(*node) && index.consumers(node->output()).size() == 1) {
      Node* reader = index.consumers(node->output()).front();
      if (node->is("MatMul") && reader->is("Add")) keep_bias_apart(model, *reader, node->output());
      // It takes a clamp for part of the layer, and then fuses neither unless a Q follows.
      if (!node->is("Conv") && reader->is_any({"Relu", "Clip"})) to_shield.insert(reader->name);
    }
  }
  // A Sum of one input is a copy that the runtime does not see through.
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    if (to_shield.contains(node.name)) {
      node.inputs[0] = append_node(model, nodes, "Sum", {node.input(0)}, node.input(0) + "_float");
    }
    nodes.push_back(std::move(node));
  });
}

}  // namespace onnxq

#include "emit/fusion_guards.h"

#include "graph/edit.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

bool is_dequantized(const MutableIndex& index, const std::string& name) {
  const Node* producer = index.producer(name);
  return producer && is_dequantize(*producer);
}

/// With static shapes, MatMulAddFusion turns a MatMul and its vector bias into a Gemm, whose float
/// bias keeps it from an integer kernel. It leaves a bias of shape [1, N] alone.
void keep_bias_apart(Model& model, const MutableIndex& index, const Node& matmul) {
  Node* add = index.sole_consumer(matmul.output());
  const std::optional<Shape> shape = model.type_of(matmul.output()).shape;
  const auto is_static = [](const Port& port) {
    return port.type.shape.and_then(checked_size).has_value();
  };
  if (!add || !add->is("Add") || !shape || shape->size() < 3 ||
      !(checked_size(*shape) || std::ranges::all_of(model.graph.inputs, is_static))) {
    return;
  }
  for (std::string& name : add->inputs) {
    const Tensor* bias = model.float_constant(name);
    if (bias && bias->rank() == 1)
      name = add_constant(model, name, "_row", reshaped(*bias, {1, bias->shape[0]}));
  }
}

}  // namespace

void add_fusion_guards(Model& model, const Plan& plan) {
  const MutableIndex index(model.graph);
  NameSet exposed;
  for (const Node* node : index.nodes()) {
    if (!is_weighted(*node)) continue;
    const NodePlan& decision = plan.nodes.at(node->name);
    if (decision.execution == Execution::integer) {
      if (node->is("MatMul")) keep_bias_apart(model, index, *node);
      continue;
    }
    const Node* weight = index.producer(node->input(1));
    // The plan knows only the user's own nodes: such a layer was quantized before.
    const bool stays_as_it_is = weight && is_dequantize(*weight) &&
                                (node->is("ConvTranspose") || plan.nodes.contains(weight->name));
    if (is_dequantized(index, node->input(0)) && !stays_as_it_is) exposed.insert(node->name);
  }
  // WeightBiasQuantization quantizes any float layer that it finds between a DQ and a Q, per tensor
  // and without regard to saturation. A Sum of one input is a copy that it does not see through.
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    if (exposed.contains(node.name)) {
      node.inputs[0] = append_node(model, nodes, "Sum", {node.input(0)}, node.input(0) + "_float");
    }
    nodes.push_back(std::move(node));
  });
}

}  // namespace onnxq

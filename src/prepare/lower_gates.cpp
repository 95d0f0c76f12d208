// Clamps and scalar factors are free in integers, and Add, Mul and Sigmoid have kernels. So each
// gate is spelled with those:
//   HardSigmoid(x) = Clip(x + beta / alpha, 0, 1 / alpha) * alpha
//   HardSwish(x)   = x * Clip(x + 3, 0, 6) / 6
//   Swish(x)       = x / (1 + exp(-x)) = x * Sigmoid(x)
#include "graph/edit.h"
#include "graph/flow.h"
#include "graph/index.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

struct Writer {
  Model& model;
  const Node& origin;
  std::vector<Node>& nodes;

  std::string scalar(float value) const {
    return add_constant(model, "gate_constant", "", make_scalar(value));
  }
  std::string op(const std::string& type, std::vector<std::string> inputs) const {
    return append_node(model, nodes, type, std::move(inputs), origin.output() + "_" + type,
                       &origin);
  }
  std::string ramp(float offset, float top) const {
    return op("Clip", {op("Add", {origin.input(0), scalar(offset)}), scalar(0), scalar(top)});
  }
  void finish_with_product(const std::string& left, const std::string& right) const {
    nodes.push_back(make_node(model, "Mul", {left, right}, origin.output(), &origin));
  }
};

bool lower(Model& model, const Node& node, std::vector<Node>& nodes) {
  const Writer writer{model, node, nodes};
  const std::string& x = node.input(0);
  if (node.is("HardSwish")) {
    const std::string product = writer.op("Mul", {x, writer.ramp(3, 6)});
    writer.finish_with_product(product, writer.scalar(1.0F / 6));
  } else if (const float slope = node.attribute("alpha", 0.2F);
             node.is("HardSigmoid") && slope > 0) {
    const std::string ramp = writer.ramp(node.attribute("beta", 0.5F) / slope, 1 / slope);
    writer.finish_with_product(ramp, writer.scalar(slope));
  } else if (node.is("Swish") || (node.op == "QuickGelu" && node.domain == "com.microsoft")) {
    const float alpha = node.attribute("alpha", node.is("Swish") ? 1.0F : 1.702F);
    writer.finish_with_product(
        x, writer.op("Sigmoid", {alpha == 1 ? x : writer.op("Mul", {x, writer.scalar(alpha)})}));
  } else {
    return false;
  }
  return true;
}

/// Whether `tensor` is 1 + exp(-x).
bool is_logistic_denominator(const Model& model, const MutableIndex& index,
                             const std::string& tensor, const std::string& x) {
  const auto other_than = [&](const Node* node, std::string_view op, float constant) {
    if (!node || !node->is(op)) return std::string();
    const size_t slot = model.scalar(node->input(0)) == constant ? 0 : 1;
    const bool found = model.scalar(node->input(slot)) == constant &&
                       model.rank_of(node->input(slot)) <= model.rank_of(x).value_or(0);
    return found ? node->input(1 - slot) : std::string();
  };
  const Node* power = index.producer(other_than(index.producer(tensor), "Add", 1));
  const Node* negation = power && power->is("Exp") ? index.producer(power->input(0)) : nullptr;
  return negation &&
         (negation->is("Neg") ? negation->input(0) : other_than(negation, "Mul", -1)) == x;
}

}  // namespace

void lower_gates(Model& model) {
  const NameSet between_layers = tensors_between_layers(model);
  const MutableIndex index(model.graph);
  for (Node* node : index.nodes()) {
    if (node->is("Div") && between_layers.contains(node->output()) &&
        is_logistic_denominator(model, index, node->input(1), node->input(0))) {
      node->op = "Swish";
      node->inputs.pop_back();
    }
  }
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    if (!between_layers.contains(node.output()) || !lower(model, node, nodes))
      nodes.push_back(std::move(node));
  });
  remove_dead_code(model);
}

}  // namespace onnxq

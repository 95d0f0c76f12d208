#include "emit/kernel_nodes.h"

#include "graph/edit.h"

namespace onnxq {

Node as_kernel(Model& model, Node node, std::string op, std::vector<std::string> inputs) {
  node.op = std::move(op);
  node.inputs = std::move(inputs);
  while (node.inputs.back().empty()) node.inputs.pop_back();
  node.name = model.node_names.fresh(node.name, "_quant");
  return node;
}

void append_integer_product(Model& model, const Node& node, const Coded& left, const Coded& right,
                            const std::string& output, std::vector<Node>& nodes) {
  Node product = as_kernel(model, node, "MatMulInteger",
                           {left.codes, right.codes, left.zero_point, right.zero_point});
  product.attributes.clear();
  const std::string sums = product.outputs[0] = model.tensor_names.fresh(output, "_sums");
  nodes.push_back(std::move(product));
  const std::string steps = append_cast_to_float(model, nodes, sums, output + "_steps");
  const std::string scale =
      append_node(model, nodes, "Mul", {left.scale, right.scale}, output + "_step");
  nodes.push_back(make_node(model, "Mul", {steps, scale}, output));
}

}  // namespace onnxq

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

CodedRows append_row_codes(Model& model, const std::string& name, std::vector<Node>& nodes) {
  // Keeps a row of zeros from being divided by zero.
  constexpr float kLeast = 1e-30F;
  constexpr int kAxesAreInputsOpset = 18;
  const auto constant = [&](std::string_view suffix, Tensor value) {
    return add_constant(model, name, suffix, std::move(value));
  };
  const std::string sizes = append_node(model, nodes, "Abs", {name}, name + "_abs");
  const std::string most = append_node(model, nodes, "ReduceMax", {sizes}, name + "_most");
  if (model.opset() >= kAxesAreInputsOpset) {
    nodes.back().inputs.push_back(constant("_axis", make_vector<int64_t>({-1})));
  } else {
    nodes.back().attributes["axes"] = std::vector<int64_t>{-1};
  }
  CodedRows rows{{"", constant("_scale", make_scalar(1.0F / 127)),
                  constant("_zero_point", make_scalar(uint8_t{128}))}};
  rows.peaks = append_node(model, nodes, "Add", {most, constant("_least", make_scalar(kLeast))},
                           name + "_peak");
  const std::string unit = append_node(model, nodes, "Div", {name, rows.peaks}, name + "_unit");
  rows.coded.codes =
      append_node(model, nodes, "QuantizeLinear", {unit, rows.coded.scale, rows.coded.zero_point},
                  unit + "_quantized");
  return rows;
}

/// The runtime would fuse a MatMulInteger only with a scale that is computed. If that had a value
/// for each row, it would multiply the bias too.
void append_row_product(Model& model, const Node& node, const CodedRows& left, const Coded& right,
                        const std::string& output, std::vector<Node>& nodes) {
  Node product = as_kernel(model, node, "MatMulIntegerToFloat",
                           {left.coded.codes, right.codes, left.coded.scale, right.scale,
                            left.coded.zero_point, right.zero_point});
  product.attributes.clear();
  const std::string unit = product.outputs[0] = model.tensor_names.fresh(output, "_unit");
  model.types[unit] = model.type_of(node.output());
  move_to_contrib_domain(model, product);
  nodes.push_back(std::move(product));
  nodes.push_back(make_node(model, "Mul", {unit, left.peaks}, output));
}

}  // namespace onnxq

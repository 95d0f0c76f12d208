// The table's lines, split on whitespace, with no blank line or comment:
//   NAME 1 SCALE 1 ZERO_POINT quant8_asymm
//   NAME -2 INPUT WEIGHT 0 int32            its scale is the product of two earlier lines'
//   dequantize after: TENSOR
#include "nnapi/emit.h"

#include <cctype>

#include "core/text.h"
#include "graph/index.h"
#include "graph/layer.h"

namespace onnxq {
namespace {

std::string word(const std::string& name) {
  if (std::ranges::any_of(name, [](unsigned char c) { return std::isspace(c) != 0 || c == 0; }))
    fail("tensor {} has whitespace in its name, which the table cannot hold; rename it",
         quote(name));
  return name;
}

std::string byte_line(const std::string& name, const Encoding& encoding) {
  return fmt::format("{} 1 {} 1 {} quant8_asymm\n", word(name), encoding.scale(),
                     encoding.zero_point());
}

/// onnx2daq fuses a Relu into the operator before it, and then knows only the Relu's input.
std::string name_after_fusion(const Index& index, const std::string& name) {
  const Node* relu = index.producer(name);
  const Node* before = relu && relu->is("Relu") ? index.producer(relu->input(0)) : nullptr;
  const bool fuses =
      before && index.sole_consumer(before->output()) == relu &&
      (before->is_any({"Conv", "Gemm", "Add", "Mul"}) || before->op.ends_with("Pool"));
  return fuses ? relu->input(0) : name;
}

}  // namespace

Model emit_nnapi_model(Model model, const Plan& plan) {
  const Index index(model.graph);
  for (const Node& node : model.graph.nodes) {
    const Node* before = node.is("Gemm") ? index.producer(node.input(0)) : nullptr;
    const Shape image = before && before->is("Reshape")
                            ? model.type_of(before->input(0)).shape.value_or(Shape())
                            : Shape();
    // NNAPI flattens an image with its channels last, and onnx2daq leaves the weight as it is.
    if (Tensor* weight = lookup(model.constants, node.input(1));
        weight && image.size() == 4 && image[1] > 0 && weight->shape[1] % image[1] == 0)
      *weight = reshaped(
          transposed(reshaped(*weight, {weight->shape[0], image[1], weight->shape[1] / image[1]})),
          weight->shape);
    for (const auto& [slot, encoding] : plan.of(node).constants) {
      Tensor& constant = model.constants.at(node.input(slot));
      constant = quantize(constant, encoding);
    }
  }
  // The optimizer of onnx 1.5, which onnx2daq runs first, finds a constant only among the inputs.
  for (const Node& node : model.graph.nodes) {
    for (const std::string& name : node.inputs) {
      if (auto constant = model.constants.extract(name))
        model.graph.inputs.push_back({.name = name,
                                      .type = {constant.mapped().type, constant.mapped().shape},
                                      .default_value = constant.mapped()});
    }
  }
  return model;
}

std::string emit_nnapi_table(const Model& model, const Plan& plan,
                             const std::vector<std::string>& tensors,
                             const std::vector<std::string>& ends) {
  std::string table;
  NameSet listed;
  for (const std::string& name : tensors) {
    const ActivationPlan* activation = lookup(plan.activations, name);
    if (activation && listed.insert(name).second) table += byte_line(name, activation->encoding);
  }
  // onnx2daq 0.6.10 looks weights and biases up with a suffix, and later versions without.
  std::string biases;
  for (const Node& node : model.graph.nodes) {
    for (const auto& [slot, encoding] : plan.of(node).constants) {
      const std::string& name = node.input(slot);
      if (encoding.codes.type != DataType::int32) {
        if (is_weighted(node)) table += byte_line(name + "_conv_w", encoding);
        table += byte_line(name, encoding);
        continue;
      }
      for (const auto& [own, weight] : {std::pair{"_conv_b", "_conv_w"}, {"", ""}}) {
        biases += listed.contains(node.input(0))
                      ? fmt::format("{}{} -2 {} {}{} 0 int32\n", word(name), own, node.input(0),
                                    node.input(1), weight)
                      : fmt::format("{}{} 1 {} 0 int32\n", word(name), own, encoding.scale());
      }
    }
  }
  table += biases;
  const Index index(model.graph);
  for (const std::string& name : ends.empty() ? std::vector<std::string>(1) : ends)
    table += fmt::format("dequantize after: {}\n", name_after_fusion(index, name));
  table.pop_back();
  return table;
}

}  // namespace onnxq

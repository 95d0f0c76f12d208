// onnx2daq, DNNLibrary's converter, reads each operator in one spelling only. Its
// tools/onnx2daq/OnnxConverter.cpp is the reference.
#include <utility>

#include "graph/edit.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "graph/schema.h"
#include "match/rule.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

void make_padding_explicit(const Model& model, Node& node) {
  const auto mode = node.attribute<std::string>("auto_pad", "NOTSET");
  if (!mode.starts_with("SAME")) return void(node.attributes.erase("auto_pad"));
  const Shape image = model.type_of(node.input(0)).shape.value_or(Shape());
  const Shape weight = model.type_of(node.input(1)).shape.value_or(Shape());
  const Shape kernel =
      weight.size() == 4 ? Shape{weight[2], weight[3]} : node.attribute("kernel_shape", Shape());
  const Shape strides = node.attribute("strides", Shape{1, 1});
  if (image.size() != 4 || kernel.size() != 2 || strides.size() != 2 ||
      std::min(image[2], image[3]) < 1 || std::ranges::min(strides) < 1)
    return;
  Shape pads(4);
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t total =
        std::max<int64_t>(kernel[axis] - 1 - (image[2 + axis] - 1) % strides[axis], 0);
    pads[axis] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    pads[axis + 2] = total - pads[axis];
  }
  node.attributes.erase("auto_pad");
  node.attributes["pads"] = pads;
}

void respell_window(const Model& model, Node& node) {
  make_padding_explicit(model, node);
  if (std::ranges::none_of(node.attribute("pads", Shape()), std::identity()))
    node.attributes.erase("count_include_pad");
}

void respell_product(Model& model, Node& node) {
  const std::optional<Layer> layer = as_layer(model, node);
  if (!layer || !layer->inputs_first || (node.is("MatMul") && model.rank_of(node.input(0)) != 2))
    return;
  replace_weight(model, node, transposed(layer->weight));
  node.op = "Gemm";
  node.attributes["transB"] = int64_t{1};
}

void respell_division(Model& model, Node& node) {
  const Tensor* divisor = model.float_constant(node.input(1));
  if (!divisor) return;
  std::vector<float> factors(std::from_range, divisor->values<float>());
  for (float& factor : factors) factor = 1 / factor;
  node.op = "Mul";
  node.inputs[1] = add_constant(model, node.input(1), "_inverse",
                                make_tensor(divisor->shape, std::move(factors)));
}

/// Whatever turns each image into one row becomes a Reshape to a constant shape.
void respell_flattening(Model& model, const MutableIndex& index, Node& node) {
  const Shape image = model.type_of(node.input(0)).shape.value_or(Shape());
  const Shape rows = model.type_of(node.output()).shape.value_or(Shape());
  const std::optional<size_t> size =
      image.empty() ? std::nullopt : checked_size({image.begin() + 1, image.end()});
  if (!size || rows.size() != 2) return;
  const Node* reader = index.sole_consumer(node.output());
  const std::optional<Layer> layer = reader ? as_layer(model, *reader) : std::nullopt;
  const bool is_flatten = node.is("Flatten") && node.attribute<int64_t>("axis", 1) == 1;
  if (!is_flatten && std::cmp_not_equal(rows[1], *size) && !(layer && layer->in_channels == *size))
    return;
  node.op = "Reshape";
  node.attributes.clear();
  node.inputs = {node.input(0),
                 add_constant(model, node.output(), "_shape",
                              make_vector<int64_t>({-1, static_cast<int64_t>(*size)}))};
}

/// Only a Gemm may follow a Reshape, so the Softmax of a fully convolutional classifier goes first.
match::Rule softmax_before_reshape() {
  using namespace match;
  return {op("Softmax", {op("Reshape", {any("x")}).as("rows")}),
          [](const Match& found) {
            const Shape image = found.model.type_of(found["x"]).shape.value_or(Shape());
            const Shape rows = found.model.type_of(found["rows"]).shape.value_or(Shape());
            return image.size() == 4 && image[2] == 1 && image[3] == 1 && rows.size() == 2 &&
                   (rows[1] < 0 || rows[1] == image[1]) &&
                   found.root.attribute<int64_t>("axis", -1) == 1;
          },
          [](Edit& edit) {
            const Node& softmax = edit.match.root;
            const std::string image = edit.model.tensor_names.fresh(softmax.output(), "_image");
            edit.turn(softmax, "Softmax", {edit["x"]}, softmax.attributes);
            edit.nodes.back().outputs = {image};
            edit.keep(edit.match.node("rows")).inputs[0] = image;
          }};
}

}  // namespace

void respell_for_onnx2daq(Model& model) {
  pool_all_spatial_means(model);
  infer_types(model);
  const MutableIndex index(model.graph);
  for (Node& node : model.graph.nodes) {
    if (node.is_any({"AveragePool", "Conv", "MaxPool"})) respell_window(model, node);
    if (node.is_any({"Gemm", "MatMul"})) respell_product(model, node);
    if (node.is("Div")) respell_division(model, node);
    if (node.is_any({"Flatten", "Reshape", "Squeeze"})) respell_flattening(model, index, node);
    if (const std::optional<int> rank = model.rank_of(node.output());
        rank && node.is_any({"Concat", "Softmax"})) {
      const auto axis = node.attribute<int64_t>("axis", -1);
      node.attributes["axis"] = axis < 0 ? axis + *rank : axis;
    }
  }
  match::apply_rules(model, {softmax_before_reshape()});
  remove_dead_code(model);
  infer_types(model);
}

}  // namespace onnxq

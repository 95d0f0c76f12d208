#include "nnapi/onnx2daq.h"

#include "graph/layer.h"

namespace onnxq {
namespace {

std::string_view window_obstacle(const Model& model, const Node& node) {
  if (model.rank_of(node.input(0)) != 4) return "it takes only 2-D images";
  if (node.attributes.contains("auto_pad")) return "it needs explicit padding";
  if (std::ranges::any_of(node.attribute("dilations", Shape()),
                          [](int64_t step) { return step != 1; }))
    return "it ignores dilations";
  for (const char* flag : {"ceil_mode", "count_include_pad", "storage_order"}) {
    if (node.attribute<int64_t>(flag, 0) != 0)
      return "its pools have no ceil_mode, count_include_pad or storage_order";
  }
  if (!node.is("Conv")) return node.outputs.size() > 1 ? "its MaxPool gives no indices" : "";
  const std::optional<Layer> layer = as_layer(model, node);
  return layer && (layer->groups == 1 || layer->groups == layer->in_channels)
             ? ""
             : "it takes only plain and depthwise Convs with constant weights";
}

}  // namespace

std::string_view obstacle_to_onnx2daq(const Model& model, const Node& node) {
  if (node.is_any({"AveragePool", "Conv", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"}))
    return window_obstacle(model, node);
  if (node.is("Gemm")) {
    const bool is_plain = node.attribute<int64_t>("transA", 0) == 0 &&
                          node.attribute<int64_t>("transB", 0) == 1 &&
                          node.attribute("alpha", 1.0F) == 1;
    return is_plain && as_layer(model, node)
               ? ""
               : "it takes a Gemm only with a constant weight and no transA";
  }
  if (node.is("Reshape")) {
    // The converter skips a Reshape, and lets the next layer flatten its input.
    const Node* next = &node == &model.graph.nodes.back() ? nullptr : &node + 1;
    const bool flattens = model.constant(node.input(1)) && model.rank_of(node.output()) == 2;
    return flattens && (!next || (next->is("Gemm") && next->input(0) == node.output()))
               ? ""
               : "it can only flatten an image, before a Gemm or at the end";
  }
  if (node.is("Softmax"))
    return node.attribute<int64_t>("axis", -1) == 1 ? "" : "its Softmax goes over the channels";
  if (node.is("Concat")) return model.rank_of(node.output()) == 4 ? "" : "it joins only 2-D images";
  if (node.is("PRelu")) return model.scalar(node.input(1)) ? "" : "its PRelu has one slope";
  return node.is_any({"Abs", "Add", "BatchNormalization", "Exp", "Floor", "Identity", "LRN", "Mul",
                      "Relu", "Sigmoid", "Sub", "Tanh"})
             ? ""
             : "it lacks the operator";
}

}  // namespace onnxq

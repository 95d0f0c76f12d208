#include "emit/pad_channel_maps.h"

#include "graph/edit.h"
#include "graph/index.h"
#include "graph/schema.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

/// Each code between two that stand for zero.
Tensor with_zeros_around(const Tensor& codes, const Tensor* zero_points) {
  Shape shape = codes.shape;
  shape.back() = 3;
  const TensorBuffer padded = allocate_tensor(codes.type, shape);
  for (size_t i = 0; i < padded.bytes.size(); ++i) {
    const size_t channel = i / 3;
    padded.bytes[i] = i % 3 == 1    ? codes.bytes()[channel]
                      : zero_points ? zero_points->bytes()[channel % zero_points->size()]
                                    : std::byte{0};
  }
  return padded.tensor;
}

}  // namespace

bool is_large_channel_map(const Model& model, const Node& node) {
  constexpr int64_t kMostChannels = 256;
  const auto groups = node.attribute<int64_t>("group", 1);
  const auto is_one = [](int64_t step) { return step == 1; };
  return node.is("Conv") && groups > kMostChannels &&
         model.type_of(node.input(1)).shape.and_then(checked_size) == static_cast<size_t>(groups) &&
         std::ranges::all_of(node.attribute("strides", Shape()), is_one);
}

void pad_channel_maps(Model& model) {
  infer_types(model);
  const Graph before = model.graph;
  const Index index(before);
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    const Node* input = index.producer(node.input(0));
    const Node* weight = index.producer(node.input(1));
    const Tensor* codes =
        weight && is_dequantize(*weight) ? model.constant(weight->input(0)) : nullptr;
    if (codes && bit_width(codes->type) == 8 && input && is_dequantize(*input) &&
        bit_width(model.type_of(input->input(0)).element) == 16 &&
        is_large_channel_map(model, node)) {
      const auto axes = static_cast<size_t>(codes->rank() - 2);
      Shape pads = node.attribute("pads", Shape(2 * axes, 0));
      pads[axes - 1] += 1;
      pads.back() += 1;
      node.attributes = {{"group", codes->shape[0]}, {"pads", pads}};
      Node& padded = nodes.emplace_back(*weight);
      padded.name = model.node_names.fresh(weight->name, "_padded");
      padded.inputs[0] = add_constant(model, weight->input(0), "_padded",
                                      with_zeros_around(*codes, model.constant(weight->input(2))));
      padded.outputs[0] = node.inputs[1] = model.tensor_names.fresh(weight->output(), "_padded");
    }
    nodes.push_back(std::move(node));
  });
  remove_dead_code(model);
}

}  // namespace onnxq

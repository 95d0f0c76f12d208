// BatchNormalization has no integer kernel, and an integer Mul or Add by a vector rounds the vector
// to 8 bits and is slow on few channels. A 1x1 depthwise Conv does all of them exactly, in one
// step.
#include "graph/edit.h"
#include "graph/flow.h"
#include "graph/index.h"
#include "prepare/channel_affine.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

/// The channels of the node's input, if it is an image and the node treats its channels
/// differently.
std::optional<ChannelView> image_channels(const Model& model, const Node& node) {
  const std::optional<Shape> shape = model.type_of(affine_input(model, node)).shape;
  if (!shape || shape->size() < 3 || (*shape)[1] < 2) return std::nullopt;
  const bool has_vector = std::ranges::any_of(node.inputs, [&](const std::string& name) {
    return model.constant(name) && !model.scalar(name);
  });
  if (!has_vector) return std::nullopt;
  return ChannelView{static_cast<size_t>((*shape)[1]), 1, static_cast<int>(shape->size())};
}

}  // namespace

void convolve_channel_maps(Model& model) {
  const NameSet between_layers = tensors_between_layers(model);
  const MutableIndex index(model.graph);
  for (Node* node : index.nodes()) {
    const std::optional<ChannelView> view =
        between_layers.contains(node->output()) ? image_channels(model, *node) : std::nullopt;
    std::optional<ChannelAffine> total =
        view ? as_channel_affine(model, *node, *view) : std::nullopt;
    const std::string input = affine_input(model, *node);
    // After a norm the tensor is float, and the runtime may fuse the whole.
    const Node* source = index.producer(input);
    if (!total || !source || source->is_any({"Div", "Reshape", "InstanceNormalization"})) continue;
    total = absorb_following_maps(model, index, *node, *view, *std::move(total));
    Shape weight_shape(*view->rank, 1);
    weight_shape[0] = static_cast<int64_t>(view->channels);
    node->op = "Conv";
    node->attributes = {{"group", weight_shape[0]}};
    node->inputs = {
        input, add_constant(model, "channel_gain", "", make_tensor(weight_shape, total->scale))};
    if (total->shifts())
      node->inputs.push_back(add_constant(model, "channel_shift", "", make_vector(total->shift)));
  }
  erase_marked_nodes(model);
  remove_dead_code(model);
}

}  // namespace onnxq

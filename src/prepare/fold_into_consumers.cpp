// W (scale * x + shift) + b = (W * scale) x + (b + W shift), unless the layer pads its input:
// padding is zero after the shift. There the shift stays, as one Add of shift / scale.
#include <cmath>

#include "graph/edit.h"
#include "graph/flow.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "prepare/channel_affine.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

bool pads(const Node& node) {
  return node.attribute<std::string>("auto_pad", "").starts_with("SAME") ||
         std::ranges::any_of(node.attribute("pads", std::vector<int64_t>()),
                             [](int64_t size) { return size != 0; });
}

/// The affine nodes that lead to a layer, as one map from the tensor `start`.
struct Chain {
  std::string start;
  ChannelAffine affine;
  std::vector<const Node*> nodes;
};

Chain chain_before(const Model& model, const MutableIndex& index, const Node& node,
                   const Layer& layer) {
  const ChannelView view{layer.in_channels, layer.channel_axis, layer.weight.rank()};
  Chain chain{node.input(0), ChannelAffine(view.channels)};
  const auto is_layer = [](const Node* reader) { return is_weighted(*reader); };
  // If anything else needs the result, folding would only add a second quantized tensor.
  if (index.is_output(chain.start) || !std::ranges::all_of(index.consumers(chain.start), is_layer))
    return chain;
  while (const Node* before = index.producer(chain.start)) {
    const std::optional<ChannelAffine> step = as_channel_affine(model, *before, view);
    if (!step || (!chain.nodes.empty() && !index.sole_consumer(chain.start))) break;
    const ValueType input = model.type_of(affine_input(model, *before));
    // The constant might be what broadcasts the tensor to the layer's channels.
    if (!input.shape || std::ssize(*input.shape) != *view.rank ||
        std::cmp_not_equal((*input.shape)[1], view.channels))
      break;
    chain.affine = compose(*step, chain.affine);
    chain.start = affine_input(model, *before);
    chain.nodes.push_back(before);
  }
  return chain;
}

std::optional<Tensor> shift_before_scale(const ChannelAffine& affine, int rank) {
  std::vector<float> shift = affine.shift;
  for (size_t c = 0; c < shift.size(); ++c) shift[c] /= affine.scale[c];
  if (!std::ranges::all_of(shift, [](float value) { return std::abs(value) < 1e3F; }))
    return std::nullopt;
  const bool uniform = std::ranges::min(shift) == std::ranges::max(shift);
  return uniform ? make_scalar(shift[0]) : channel_constant(std::move(shift), 1, rank);
}

}  // namespace

void fold_into_consumers(Model& model) {
  const NameSet between_layers = tensors_between_layers(model);
  const MutableIndex index(model.graph);
  NameMap<Node> shifts;  // By the layer that each goes before.
  for (Node* node : index.nodes()) {
    const std::optional<Layer> layer =
        node->is_any({"Conv", "Gemm"}) ? as_layer(model, *node) : std::nullopt;
    if (!layer || node->attribute<int64_t>("transA", 0) != 0 ||
        index.consumers(node->input(1)).size() > 1)
      continue;
    const Chain chain = chain_before(model, index, *node, *layer);
    // Before the first layer the map centres raw data; after a Div it is part of a LayerNorm.
    const Node* source = index.producer(chain.start);
    if (chain.nodes.empty() || !between_layers.contains(chain.start) ||
        (source && source->is("Div")))
      continue;
    if (chain.affine.shifts() && pads(*node)) {
      const std::optional<Tensor> shift = shift_before_scale(chain.affine, layer->weight.rank());
      if (!shift || !chain.affine.scales()) continue;
      const std::string shifted = model.tensor_names.fresh(chain.start, "_shifted");
      shifts[node->name] =
          make_node(model, "Add", {chain.start, add_constant(model, shifted, "_by", *shift)},
                    shifted, chain.nodes.front());
      node->inputs[0] = shifted;
    } else {
      if (chain.affine.shifts())
        replace_bias(model, *node, bias_after_shift(*layer, chain.affine.shift));
      node->inputs[0] = chain.start;
    }
    if (chain.affine.scales())
      replace_weight(model, *node, scaled_weight(*layer, {}, chain.affine.scale));
    for (const Node* absorbed : chain.nodes) add_sources(*node, *absorbed);
  }
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    if (Node* shift = lookup(shifts, node.name)) nodes.push_back(std::move(*shift));
    nodes.push_back(std::move(node));
  });
  remove_dead_code(model);
}

}  // namespace onnxq

// scale * (W x + b) + shift = (scale * W) x + (scale * b + shift)
#include "graph/edit.h"
#include "graph/flow.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "prepare/channel_affine.h"
#include "prepare/rewrites.h"

namespace onnxq {

void fold_into_producers(Model& model) {
  const MutableIndex index(model.graph);
  const NameSet before_layers = tensors_feeding_layers(model);
  // Layers that shared a weight and get the same factors go on sharing it.
  std::map<std::pair<std::string, std::vector<float>>, std::string> scaled_weights;
  for (Node* node : index.nodes()) {
    const std::optional<Layer> layer = as_layer(model, *node);
    if (!layer) continue;
    const ChannelView view{
        layer->out_channels, layer->channel_axis,
        node->is("MatMul") ? model.rank_of(node->output()) : layer->weight.rank()};
    bool has_bias = layer->bias.has_value();
    const auto accepts = [&](const Node& next, const ChannelAffine& with_next) {
      if (node->is("MatMul") && with_next.shifts()) return false;
      // No axis of this weight runs over all output channels, so they cannot get scales of their
      // own. Under a shared one, those with small factors would be rounded away.
      if (node->is("ConvTranspose") && layer->groups > 1 &&
          std::ranges::adjacent_find(with_next.scale, std::not_equal_to()) != with_next.scale.end())
        return false;
      // After the last layer, constants turn its output into pixels or other units. Folded in, they
      // would make channels of very different ranges share 8 bits.
      const bool is_bias = next.is("Add") && !has_bias;
      has_bias |= with_next.shifts();
      return is_bias || next.is("BatchNormalization") || before_layers.contains(next.output());
    };
    const ChannelAffine total =
        absorb_following_maps(model, index, *node, view, ChannelAffine(view.channels), accepts);
    if (total.scales()) {
      std::string& shared =
          scaled_weights[{node->input(1) + std::to_string(layer->out_axis), total.scale}];
      if (shared.empty()) replace_weight(model, *node, scaled_weight(*layer, total.scale));
      if (shared.empty()) shared = node->input(1);
      node->inputs[1] = shared;
    }
    if (total.shifts() || (total.scales() && layer->bias)) {
      std::vector<float> bias = bias_values(*layer);
      for (size_t c = 0; c < bias.size(); ++c) bias[c] = bias[c] * total.scale[c] + total.shift[c];
      replace_bias(model, *node, std::move(bias));
    }
  }
  erase_marked_nodes(model);
}

}  // namespace onnxq

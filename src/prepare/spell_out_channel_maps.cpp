#include "graph/edit.h"
#include "graph/layer.h"
#include "prepare/rewrites.h"

namespace onnxq {

void spell_out_channel_maps(Model& model) {
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    const std::optional<Layer> layer = node.is("Conv") ? as_layer(model, node) : std::nullopt;
    if (!layer || !layer->is_channel_map() || node.attributes.contains("pads") ||
        node.attributes.contains("strides"))
      return nodes.push_back(std::move(node));
    Shape shape = layer->weight.shape;
    shape.pop_back();
    const auto per_channel = [&](size_t slot, const Tensor& values) {
      return add_constant(model, node.input(slot), "_broadcast", reshaped(values, shape));
    };
    const std::vector<std::string> factors{node.input(0), per_channel(1, layer->weight)};
    if (!layer->bias)
      return nodes.push_back(make_node(model, "Mul", factors, node.output(), &node));
    const std::string product =
        append_node(model, nodes, "Mul", factors, node.output() + "_product", &node);
    nodes.push_back(
        make_node(model, "Add", {product, per_channel(2, *layer->bias)}, node.output(), &node));
  });
}

}  // namespace onnxq

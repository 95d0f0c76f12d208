#include "graph/edit.h"
#include "graph/layer.h"
#include "match/rule.h"
#include "prepare/rewrites.h"

namespace onnxq {

void spell_out_channel_maps(Model& model) {
  using namespace match;
  const auto is_channel_map = [&](const Match& found) {
    const std::optional<Layer> layer = as_layer(model, found.root);
    return layer && layer->is_channel_map() && !found.root.attributes.contains("pads") &&
           !found.root.attributes.contains("strides");
  };
  const auto spell_out = [&](Edit& edit) {
    const Node& conv = edit.match.root;
    Shape shape = model.constant(conv.input(1))->shape;
    shape.pop_back();
    const auto per_channel = [&](const std::string& name) {
      return add_constant(model, name, "_broadcast", reshaped(*model.constant(name), shape));
    };
    const std::string product =
        edit.add("Mul", {conv.input(0), per_channel(conv.input(1))}, {}, "_product");
    if (!conv.input(2).empty()) edit.add("Add", {product, per_channel(conv.input(2))});
  };
  apply_rules(model, {{op("Conv"), is_channel_map, spell_out}});
}

}  // namespace onnxq

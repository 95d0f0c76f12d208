// A ConvTranspose whose windows do not overlap is a pointwise Conv with an output channel for each
// position of the window, and a DepthToSpace (Shi et al., 2016).
#include "graph/edit.h"
#include "graph/layer.h"
#include "match/rule.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

bool has_disjoint_windows(const Model& model, const Node& node) {
  const std::optional<Layer> layer = as_layer(model, node);
  if (!layer || layer->groups != 1 || layer->weight.rank() != 4) return false;
  const Shape square(2, layer->weight.shape[2]);
  const auto is_all = [&](const char* key, int64_t value) {
    return std::ranges::all_of(node.attribute(key, Shape()), [&](auto x) { return x == value; });
  };
  return layer->weight.shape[3] == square[0] && node.attribute("strides", Shape(2, 1)) == square &&
         is_all("pads", 0) && is_all("output_padding", 0) && is_all("dilations", 1) &&
         !node.attributes.contains("output_shape");
}

/// DepthToSpace reads its channels by position first, and then by the channel that they become.
void write_as_pointwise(match::Edit& edit, const Node& node, bool rectifies) {
  Model& model = edit.model;
  const Layer layer = *as_layer(model, node);
  const size_t positions = layer.kernel_size();
  const std::span<const float> given = layer.weight.values<float>();
  std::vector<float> weights(given.size());
  for_each_kernel(layer, [&](size_t offset, size_t out, size_t in) {
    for (size_t at = 0; at < positions; ++at)
      weights[(((at * layer.out_channels) + out) * layer.in_channels) + in] = given[offset + at];
  });
  std::vector<float> bias;
  for (size_t at = 0; at < positions; ++at) bias.append_range(bias_values(layer));
  const Shape shape{std::ssize(bias), static_cast<int64_t>(layer.in_channels), 1, 1};
  const std::string& stem = node.input(1);
  edit.turn(node, "Conv",
            {node.input(0),
             add_constant(model, stem, "_pointwise", make_tensor(shape, std::move(weights))),
             add_constant(model, stem, "_pointwise_bias", make_vector(std::move(bias)))});
  std::string deep = model.tensor_names.fresh(node.output(), "_deep");
  edit.nodes.back().outputs = {deep};
  if (rectifies) deep = edit.add("Relu", {deep});
  edit.add("DepthToSpace", {deep}, {{"blocksize", layer.weight.shape[2]}});
}

}  // namespace

void convolve_upsamplers(Model& model) {
  using namespace match;
  const Pattern upsampler = op("ConvTranspose").as("layer").where(has_disjoint_windows);
  // Before the DepthToSpace, a Relu joins the Conv.
  const auto with_relu = [](Edit& edit) {
    write_as_pointwise(edit, edit.match.node("layer"), true);
  };
  const auto alone = [](Edit& edit) { write_as_pointwise(edit, edit.match.root, false); };
  apply_rules(model, {{op("Relu", {upsampler}), {}, with_relu}, {upsampler, {}, alone}});
}

}  // namespace onnxq

// ONNX's experimental operators were removed from the standard, but ONNX Runtime still loads them
// up to opset 9. Their definitions are in its core/graph/contrib_ops/onnx_deprecated_operators.cc.
#include <limits>

#include "core/text.h"
#include "graph/edit.h"
#include "match/rule.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

using namespace match;

std::string typed_as_x(Edit& edit, const Tensor& value) {
  const DataType type = edit.model.type_of(edit["x"]).element;
  return add_constant(edit.model, edit.match.root.name, "_constant",
                      is_floating(type) ? convert(value, type) : value);
}

std::string attribute_value(Edit& edit, const char* key, float fallback) {
  return typed_as_x(edit, make_scalar(edit.match.root.attribute(key, fallback)));
}

void respell_affine(Edit& edit) {
  edit.add("Add", {edit.add("Mul", {edit["x"], attribute_value(edit, "alpha", 1)}),
                   attribute_value(edit, "beta", 0)});
}

void respell_scaler(Edit& edit) {
  const std::string scaled = edit.add("Mul", {edit["x"], attribute_value(edit, "scale", 1)});
  const auto bias = edit.match.root.attribute("bias", std::vector<float>());
  if (!bias.empty())
    edit.add("Add", {scaled, typed_as_x(edit, make_tensor({std::ssize(bias), 1, 1}, bias))});
}

void respell_scaled_activation(Edit& edit) {
  const std::string inner =
      edit.add(edit.match.root.is("ScaledTanh") ? "Tanh" : "Softplus",
               {edit.add("Mul", {edit["x"], attribute_value(edit, "beta", 1)})});
  edit.add("Mul", {inner, attribute_value(edit, "alpha", 1)});
}

/// Sizes are (left, top, right, bottom) in `border`, and (height, width) in `scale`.
void respell_crop(Edit& edit) {
  const Node& node = edit.match.root;
  const Shape border = node.attribute("border", Shape());
  const Shape scale = node.attribute("scale", Shape());
  if (border.size() != 4 || (!scale.empty() && scale.size() != 2))
    fail("{} needs 4 borders, and 2 sizes or none; export the model again", describe(node));
  const auto end = [&](size_t axis) {
    const int64_t margin = border[3 - axis];
    if (!scale.empty()) return border[1 - axis] + scale[axis];
    return margin > 0 ? -margin : int64_t{std::numeric_limits<int32_t>::max()};
  };
  edit.add("Slice", {edit["x"]},
           {{"starts", Shape{border[1], border[0]}},
            {"ends", Shape{end(0), end(1)}},
            {"axes", Shape{2, 3}}});
}

void respell_normalization(Edit& edit) {
  const Node& node = edit.match.root;
  std::vector<int64_t> axes{0, 2, 3};
  if (node.attribute<int64_t>("across_channels", 0) != 0) axes = {0, 1, 2, 3};
  if (node.attribute<int64_t>("normalize_variance", 1) != 0) {
    edit.add("MeanVarianceNormalization", {edit["x"]}, {{"axes", axes}});
  } else {
    edit.add("Sub", {edit["x"], edit.add("ReduceMean", {edit["x"]}, {{"axes", axes}})});
  }
}

}  // namespace

void replace_retired_operators(Model& model) {
  constexpr int kRetiredAt = 10;
  if (model.opset() >= kRetiredAt) return;
  const auto of_x = [](std::string_view type) { return op(type, {any("x")}); };
  const auto is_old = [&](const Match&) { return model.opset() < 9; };
  apply_rules(
      model,
      {{of_x("Affine"), {}, respell_affine},
       {either({of_x("ImageScaler"), of_x("Scale")}), {}, respell_scaler},
       {either({of_x("ParametricSoftplus"), of_x("ScaledTanh")}), {}, respell_scaled_activation},
       {of_x("DynamicSlice"), {}, [](Edit& edit) { edit.add("Slice", edit.match.root.inputs); }},
       {of_x("Crop"), {}, respell_crop},
       {of_x("MeanVarianceNormalization"), is_old, respell_normalization}});
}

}  // namespace onnxq

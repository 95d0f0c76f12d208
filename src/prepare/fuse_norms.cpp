//   LayerNormalization(x) = d / Sqrt(mean(d^2) + epsilon) * gamma + beta, with d = x - mean(x)
//   RMSNormalization(x)   = x / Sqrt(mean(x^2) + epsilon) * gamma
//   LpNormalization(x)    = x / Expand(Clip(ReduceL2(x), tiny))
#include "graph/edit.h"
#include "match/rule.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

using namespace match;

/// The one axis, from the end, that a reduction of floats keeps with size 1.
std::optional<int64_t> reduced_axis(const Model& model, const Node& node) {
  const Tensor* axes = model.constant(node.input(1));
  if (!axes || axes->size() != 1 || node.attribute<int64_t>("keepdims", 1) == 0 ||
      model.type_of(node.output()).element != DataType::float32)
    return std::nullopt;
  const int64_t axis = convert(*axes, DataType::int64).values<int64_t>()[0];
  const std::optional<int> rank = model.rank_of(node.input(0));
  return axis < 0 ? axis : rank ? std::optional(axis - *rank) : std::nullopt;
}

Pattern mean_of(const Pattern& values) {
  return op("ReduceMean", {values}).where([](const Model& model, const Node& node) {
    return reduced_axis(model, node) == -1;
  });
}

Pattern quotient(const Pattern& numerator, const Pattern& denominator) {
  const Pattern inverse =
      either({op("Reciprocal", {denominator}), op("Div", {number(1), denominator})});
  return either({op("Div", {numerator, denominator}), op("Mul", {numerator, inverse})});
}

/// The size of the last axis, or else that of `gamma`; negative if neither tells.
int64_t norm_width(const Match& found) {
  const Shape shape = found.model.type_of(found["x"]).shape.value_or(Shape());
  if (!shape.empty() && shape.back() > 0) return shape.back();
  const Tensor* gamma = found.model.constant(found["gamma"]);
  return gamma && gamma->size() > 1 ? static_cast<int64_t>(gamma->size()) : -1;
}

Pattern over_its_rms(const Pattern& values) {
  const Pattern square = either({op("Pow", {values, number(2)}), op("Mul", {values, values})});
  const Pattern deviation = op("Sqrt", {op("Add", {mean_of(square), scalar("epsilon")})});
  return quotient(values, deviation).as("norm");
}

Rule rms_norm_rule() {
  return {op("Mul", {over_its_rms(any("x")), constant("gamma")}),
          [](const Match& found) {
            return found.model.type_of(found["gamma"]).shape == Shape{norm_width(found)};
          },
          [](Edit& edit) {
            edit.turn(edit.match.node("norm"), "RMSNormalization", {edit["x"], edit["gamma"]},
                      {{"axis", int64_t{-1}}, {"epsilon", *edit.model.scalar(edit["epsilon"])}});
          }};
}

Rule layer_norm_rule() {
  const Pattern centred = op("Sub", {any("x"), mean_of(any("x"))}).shared();
  const Pattern norm = over_its_rms(centred);
  const Pattern scaled = either({op("Mul", {norm, constant("gamma")}), norm});
  return {either({op("Add", {scaled, constant("beta")}), scaled}),
          [](const Match& found) {
            const Shape row{norm_width(found)};
            return row[0] > 0 && std::ranges::all_of(std::array{"gamma", "beta"}, [&](auto label) {
                     return found[label].empty() || found.model.type_of(found[label]).shape == row;
                   });
          },
          [](Edit& edit) {
            const Node& node = edit.match.node("norm");
            std::vector inputs{edit["x"], edit["gamma"]};
            if (inputs[1].empty()) {
              inputs[1] = add_constant(edit.model, node.name, "_ones",
                                       make_vector(std::vector(norm_width(edit.match), 1.0F)));
            }
            if (!edit["beta"].empty()) inputs.push_back(edit["beta"]);
            edit.turn(node, "LayerNormalization", inputs,
                      {{"axis", int64_t{-1}}, {"epsilon", *edit.model.scalar(edit["epsilon"])}});
          }};
}

Rule l2_norm_rule() {
  const Pattern length = op("ReduceL2", {any("x")}).as("length");
  const Pattern bounded = either({op("Clip", {length, scalar("floor"), absent()}), length});
  const Pattern own_shape = op("Shape", {any("x")}).where([](const Model&, const Node& node) {
    return node.attributes.empty();
  });
  const Pattern expanded = op("Expand", {bounded, either({own_shape, constant("sizes")})});
  return {quotient(any("x"), either({expanded, bounded}).shared()),
          [](const Match& found) {
            const Model& model = found.model;
            // The operator gives zeros for zeros, which is all that such a bound is for.
            constexpr float kTiny = 1e-9F;
            const Tensor* sizes = model.constant(found["sizes"]);
            return reduced_axis(model, found.node("length")) &&
                   model.scalar(found["floor"]).value_or(0) <= kTiny &&
                   (!sizes || model.type_of(found["x"]).shape ==
                                  Shape(std::from_range, sizes->values<int64_t>()));
          },
          [](Edit& edit) {
            const int64_t axis = *reduced_axis(edit.model, edit.match.node("length"));
            edit.turn(edit.match.root, "LpNormalization", {edit["x"]},
                      {{"axis", axis}, {"p", int64_t{2}}});
          }};
}

}  // namespace

void fuse_rms_norms(Model& model) {
  // No operator changed its meaning for a decoder between these opsets.
  constexpr int kRmsNormOpset = 23;
  raise_opset(model, kWideCodesOpset);
  model.opsets[""] = std::max(model.opset(), kRmsNormOpset);
  model.ir_version = std::max<int64_t>(model.ir_version, 11);
  infer_types(model);
  apply_rules(model, {rms_norm_rule()});
}

void fuse_layer_norms(Model& model) { apply_rules(model, {layer_norm_rule()}); }

void fuse_norms(Model& model) { apply_rules(model, {layer_norm_rule(), l2_norm_rule()}); }

}  // namespace onnxq

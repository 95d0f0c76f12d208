// The toolkit joins x * HardSigmoid(x) and x * Sigmoid(x) to the Conv before them. It would do the
// same with a spelled-out hard-swish, but not once that has lost its factor to the next layer.
//   Clip(x + 3, 0, 6) / 6     = HardSigmoid(x), with alpha = 1/6
//   x * Clip(x + 3, 0, 6) / 6 = x * HardSigmoid(x)
// Gelu and Swish came after opset 19, so they are spelled out.
#include <cmath>
#include <numbers>

#include "graph/edit.h"
#include "match/rule.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

using namespace match;

std::string factor(Edit& edit, double value) {
  return add_constant(edit.model, edit.match.root.name, "_factor",
                      make_scalar(static_cast<float>(value)));
}

Pattern sixth_of(const Pattern& whole) {
  return either({op("Div", {whole, number(6)}), op("Mul", {whole, scalar("sixth")})});
}

bool takes_a_sixth(const Match& found) {
  return found["sixth"].empty() || std::abs(6 * *found.model.scalar(found["sixth"]) - 1) < 1e-6F;
}

std::string hard_gate(Edit& edit) {
  return edit.add("HardSigmoid", {edit["x"]}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
}

void spell_out_gelu(Edit& edit) {
  const std::string& x = edit["x"];
  std::string curve;
  if (edit.match.root.attribute<std::string>("approximate", "none") == "tanh") {
    const std::string cube = edit.add("Pow", {x, factor(edit, 3)});
    const std::string sum = edit.add("Add", {x, edit.add("Mul", {cube, factor(edit, 0.044715)})});
    curve =
        edit.add("Tanh", {edit.add("Mul", {sum, factor(edit, std::sqrt(2 / std::numbers::pi))})});
  } else {
    curve = edit.add("Erf", {edit.add("Div", {x, factor(edit, std::numbers::sqrt2)})});
  }
  const std::string twice = edit.add("Mul", {x, edit.add("Add", {curve, factor(edit, 1)})});
  edit.add("Mul", {twice, factor(edit, 0.5)});
}

void spell_out_swish(Edit& edit) {
  const std::string& x = edit["x"];
  const float alpha = edit.match.root.attribute("alpha", 1.0F);
  edit.add("Mul",
           {x, edit.add("Sigmoid", {alpha == 1 ? x : edit.add("Mul", {x, factor(edit, alpha)})})});
}

/// The toolkit often crashes as it fuses attention, and always on Ultralytics' spelling. A Relu
/// changes no probability, runs on the NPU, and keeps it from trying.
void separate_attention(Model& model) {
  const Pattern probabilities = op("Softmax").as("probabilities");
  const auto straight = [](Edit& edit) {
    const std::string same = edit.add("Relu", {edit["probabilities"]});
    edit.keep(edit.match.root).inputs[0] = same;
  };
  const auto transposed = [](Edit& edit) {
    const std::string same = edit.add("Transpose", {edit.add("Relu", {edit["probabilities"]})},
                                      edit.match.node("turned").attributes);
    edit.keep(edit.match.root).inputs[1] = same;
  };
  apply_rules(
      model,
      {{op("MatMul", {probabilities}), {}, straight},
       {op("MatMul", {any(), op("Transpose", {probabilities}).as("turned")}), {}, transposed}});
}

}  // namespace

void respell_for_rknn(Model& model) {
  const Pattern x = any("x");
  const Pattern ramp = op("Clip", {op("Add", {x, number(3)}), number(0), number(6)});
  const auto is_float = [&](const Match& found) { return may_be_float32(model, found["x"]); };
  apply_rules(model, {{sixth_of(op("Mul", {x, ramp})), takes_a_sixth,
                       [](Edit& edit) { edit.add("Mul", {edit["x"], hard_gate(edit)}); }},
                      {sixth_of(ramp), takes_a_sixth, hard_gate},
                      {op("Gelu", {x}), is_float, spell_out_gelu},
                      {op("Swish", {x}), is_float, spell_out_swish}});
  separate_attention(model);
  // The toolkit knows no defaults for these.
  for_each_node(model.graph, [](Node& node) {
    if (!node.is("LayerNormalization")) return;
    node.attributes.try_emplace("axis", int64_t{-1});
    node.attributes.try_emplace("epsilon", 1e-5F);
  });
}

}  // namespace onnxq

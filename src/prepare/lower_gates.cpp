// Clamps and scalar factors are free in integers, and Add, Mul and Sigmoid have kernels. So each
// gate is spelled with those:
//   HardSigmoid(x) = Clip(x + beta / alpha, 0, 1 / alpha) * alpha
//   HardSwish(x)   = x * Clip(x + 3, 0, 6) / 6
//   Swish(x)       = x / (1 + exp(-x)) = x * Sigmoid(x)
#include <cmath>

#include "graph/edit.h"
#include "graph/flow.h"
#include "match/rule.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

using namespace match;

std::string gate_constant(Edit& edit, float value) {
  return add_constant(edit.model, "gate_constant", "", make_scalar(value));
}

std::string ramp(Edit& edit, float offset, float top) {
  return edit.add("Clip", {edit.add("Add", {edit["x"], gate_constant(edit, offset)}),
                           gate_constant(edit, 0), gate_constant(edit, top)});
}

void lower_hard_swish(Edit& edit) {
  edit.add("Mul", {edit.add("Mul", {edit["x"], ramp(edit, 3, 6)}), gate_constant(edit, 1.0F / 6)});
}

bool rises(const Model& /*model*/, const Node& node) { return node.attribute("alpha", 0.2F) > 0; }

void lower_hard_sigmoid(Edit& edit) {
  const Node& node = edit.match.root;
  const float slope = node.attribute("alpha", 0.2F);
  edit.add("Mul", {ramp(edit, node.attribute("beta", 0.5F) / slope, 1 / slope),
                   gate_constant(edit, slope)});
}

void lower_swish(Edit& edit) {
  const Node& node = edit.match.root;
  const float alpha = node.attribute("alpha", node.op == "QuickGelu" ? 1.702F : 1.0F);
  const std::string& x = edit["x"];
  const std::string scaled = alpha == 1 ? x : edit.add("Mul", {x, gate_constant(edit, alpha)});
  edit.add("Mul", {x, edit.add("Sigmoid", {scaled})});
}

}  // namespace

void lower_gates(Model& model) {
  const NameSet between_layers = tensors_between_layers(model);
  const auto wanted = [&](const Match& found) {
    return between_layers.contains(found.root.output()) && may_be_float32(model, found["x"]);
  };
  const Pattern x = any("x");
  const Pattern swish = either({op("Swish", {x}), op("com.microsoft.QuickGelu", {x}),
                                formula([](double v) { return v / (1 + std::exp(-v)); }, x)});
  apply_rules(model, {{op("HardSwish", {x}), wanted, lower_hard_swish},
                      {op("HardSigmoid", {x}).where(rises), wanted, lower_hard_sigmoid},
                      {swish, wanted, lower_swish}});
}

}  // namespace onnxq

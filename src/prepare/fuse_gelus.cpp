#include <cmath>
#include <numbers>

#include "graph/schema.h"
#include "match/rule.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

double exact_gelu(double x) { return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2; }

double tanh_gelu(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

}  // namespace

void fuse_gelus(Model& model) {
  using namespace match;
  const auto to_gelu = [](const Attributes& attributes) {
    return [=](Edit& edit) { edit.turn(edit.match.root, "Gelu", {edit["x"]}, attributes); };
  };
  apply_rules(model, {{formula(exact_gelu, any("x")), {}, to_gelu({})},
                      {formula(tanh_gelu, any("x")), {}, to_gelu({{"approximate", "tanh"}})}});
}

void fuse_conv_gelus(Model& model) {
  using namespace match;
  NameSet convolved;
  for_each_node(model.graph, [&](const Node& node) {
    if (node.is("Conv") && model.rank_of(node.output()) == 4) convolved.insert(node.output());
  });
  // A condition that never holds finds out whether the opset is needed, and changes nothing.
  bool is_found = false;
  const auto look = [&](const Match& found) {
    is_found = is_found || convolved.contains(found["x"]);
    return false;
  };
  const auto fuse = [](Edit& edit) { edit.turn(edit.match.root, "Gelu", {edit["x"]}); };
  const Pattern gelu = formula(exact_gelu, any("x"));
  if (!convolved.empty()) apply_rules(model, {{gelu, look, fuse}});
  if (!is_found) return;
  raise_opset(model, kWideCodesOpset);
  infer_types(model);
  const auto follows_conv = [&](const Match& found) { return convolved.contains(found["x"]); };
  apply_rules(model, {{gelu, follows_conv, fuse}});
}

}  // namespace onnxq

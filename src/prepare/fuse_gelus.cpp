#include <cmath>
#include <numbers>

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

}  // namespace onnxq

#include "analyze/clamps.h"

#include <gtest/gtest.h>

#include "graph/io.h"
#include "graph/schema.h"
#include "models.h"

namespace onnxq {
namespace {

/// `nodes` make `y` from `x`.
Model graph_of(const std::string& nodes) {
  Model model = parse_model(
      "<ir_version: 8, opset_import: [\"\": 14]> g (float[4] x) => (float[4] y) "
      "<float zero = {0}, float three = {3}, float six = {6}> {" +
      nodes + "}");
  infer_types(model);
  return model;
}

Bounds harmless_on_input(const std::string& nodes) {
  const Model model = graph_of(nodes);
  return harmless_bounds(model, Index(model.graph))["x"];
}

TEST(Clamps, AreCarriedThroughFactorsAndShifts) {
  const Model model = graph_of("c = Clip(x, zero, six) d = Div(c, three) y = Add(three, d)");
  const Index index(model.graph);
  EXPECT_EQ(guaranteed_bounds(model, index, "y"), (Bounds{3, 5}));
  EXPECT_EQ(guaranteed_bounds(model, index, "x"), Bounds{});
  EXPECT_EQ(harmless_on_input("m = Mul(x, three) t = Transpose(m) y = Clip(t, zero, six)"),
            (Bounds{0, 2}));
}

TEST(Clamps, AreHarmlessWhereAGateIsShut) {
  const Bounds from_minus_three{-3, kInfinity};
  EXPECT_EQ(harmless_on_input("y = HardSwish(x)"), from_minus_three);
  EXPECT_EQ(
      harmless_on_input("a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)"),
      from_minus_three);
  EXPECT_EQ(harmless_on_input("g = HardSigmoid<alpha = 0.25>(x) y = Mul(g, x)"),
            (Bounds{-2, kInfinity}));
}

TEST(Clamps, AreNotHarmlessIfAnotherReaderNeedsTheValues) {
  EXPECT_EQ(harmless_on_input("r = Relu(x) y = Add(r, x)"), Bounds{});
  EXPECT_EQ(harmless_on_input("c = Clip(x, three, six) y = Mul(x, c)"), Bounds{});
}

}  // namespace
}  // namespace onnxq

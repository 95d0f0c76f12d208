// The pattern matcher, on rules made for these tests.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>

#include "graph/schema.h"
#include "match/rule.h"
#include "models.h"

namespace onnxq {
namespace {

/// x * Neg(x) as Neg(x * x).
match::Rule negated_square(bool is_shared = false, match::Condition condition = {}) {
  using namespace match;
  const Pattern negation = op("Neg", {any("x")});
  return {op("Mul", {any("x"), is_shared ? negation.shared() : negation}), std::move(condition),
          [](Edit& edit) { edit.add("Neg", {edit.add("Mul", {edit["x"], edit["x"]})}); }};
}

std::string after_rules(const std::string& body, const std::vector<match::Rule>& rules,
                        const std::string& outputs = "float[] r") {
  const Model model = make_model(fmt::format(
      R"((float[2,3] x, float[2,3] z, bool c) => ({})
      <float one = {{1}}, float two = {{2}}, float[1,1,1] deep = {{2}}> {{ {} }})",
      outputs, body));
  Model result = model;
  match::apply_rules(result, rules);
  check_model(result);
  std::vector fixed{model, result};
  for (Model& each : fixed) {
    each.graph.inputs.pop_back();
    each.constants["c"] = convert(make_scalar(1.0F), DataType::boolean);
  }
  EXPECT_GT(sqnr_between(fixed[0], fixed[1]), 100) << body;
  return operators_of(result);
}

TEST(Matcher, TakesEitherOrderButOneTensorForALabel) {
  EXPECT_EQ(after_rules("n = Neg(x) r = Mul(x, n)", {negated_square()}), "Mul Neg");
  EXPECT_EQ(after_rules("n = Neg(x) r = Mul(n, x)", {negated_square()}), "Mul Neg");
  EXPECT_EQ(after_rules("n = Neg(z) r = Mul(n, x)", {negated_square()}), "Neg Mul");
}

TEST(Matcher, RefusesAnInnerValueThatIsSeenOutsideUnlessItIsShared) {
  const std::string read = "n = Neg(x) m = Mul(x, n) r = Add(m, n)";
  EXPECT_EQ(after_rules(read, {negated_square()}), "Neg Mul Add");
  EXPECT_EQ(after_rules(read, {negated_square(true)}), "Neg Mul Neg Add");
  EXPECT_EQ(after_rules("n = Neg(x) r = Mul(x, n)", {negated_square()}, "float[] r, float[] n"),
            "Neg Mul");
}

TEST(Matcher, DescendsIntoSubgraphsAndMovesNoWorkIntoThem) {
  const std::string branches = R"(n = Neg(z) r = If(c)<
      then_branch = a () => (float[] t) { m = Neg(x) t = Mul(m, x) },
      else_branch = b () => (float[] e) { e = Mul(n, z) }>)";
  EXPECT_EQ(after_rules(branches, {negated_square()}), "Neg Mul Neg Mul If");
}

TEST(Matcher, TriesOtherBindingsWhenTheConditionFails) {
  using namespace match;
  std::string seen;
  const Rule rule{op("Add", {any("a"), any("b")}),
                  [](const Match& found) { return found["a"] == "z"; },
                  [&](Edit& edit) {
                    seen = edit["a"] + edit["b"];
                    edit.turn(edit.match.root, "Sum", {edit["a"], edit["b"]});
                  }};
  EXPECT_EQ(after_rules("r = Add(x, z)", {rule}), "Sum");
  EXPECT_EQ(seen, "zx");
  EXPECT_EQ(after_rules("r = Add(x, x)", {rule}), "Add");
}

TEST(Matcher, TakesNoScalarThatAddsAxes) {
  using namespace match;
  const Rule doubling{op("Mul", {any("x"), number(2)}), {}, [](Edit& edit) {
                        edit.add("Add", {edit["x"], edit["x"]});
                      }};
  EXPECT_EQ(after_rules("r = Mul(two, x)", {doubling}), "Add");
  EXPECT_EQ(after_rules("r = Mul(x, one)", {doubling}), "Mul");
  EXPECT_EQ(after_rules("r = Mul(x, deep)", {doubling}), "Mul");
}

TEST(Matcher, FindsAFormulaInAnySpelling) {
  using namespace match;
  const Rule sigmoid{formula([](double x) { return 1 / (1 + std::exp(-x)); }, any("x")),
                     {},
                     [](Edit& edit) { edit.add("Sigmoid", {edit["x"]}); }};
  EXPECT_EQ(after_rules("n = Neg(x) e = Exp(n) s = Add(e, one) r = Reciprocal(s)", {sigmoid}),
            "Sigmoid");
  EXPECT_EQ(after_rules("u = Add(x, z) h = Div(u, two) t = Tanh(h) s = Add(one, t) r = Div(s, two)",
                        {sigmoid}),
            "Add Sigmoid");
  EXPECT_EQ(after_rules("t = Tanh(x) s = Add(one, t) r = Div(s, two)", {sigmoid}), "Tanh Add Div");
}

TEST(Matcher, RewritesALongChainInOnePassAndKeepsProvenance) {
  constexpr int kLinks = 2000;
  std::string body;
  for (int i = 0; i < kLinks; ++i)
    body += fmt::format("[neg{0}] n{0} = Neg(x{0}) [mul{0}] x{1} = Mul(x{0}, n{0}) ", i, i + 1);
  Model model = make_model(fmt::format("(float[2] x0) => (float[2] x{}) {{ {} }}", kLinks, body));
  int tests = 0;
  match::apply_rules(model, {negated_square(false, [&](const auto&) { return ++tests > 0; })});
  EXPECT_EQ(tests, kLinks);
  ASSERT_EQ(model.graph.nodes.size(), size_t{2} * kLinks);
  EXPECT_EQ(model.graph.nodes[1].op, "Neg");
  EXPECT_EQ(model.graph.nodes[1].sources, (std::vector<std::string>{"mul0", "neg0"}));
}

}  // namespace
}  // namespace onnxq

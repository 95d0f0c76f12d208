#include "choose/choose.h"

#include <fmt/format.h>

#include <random>
#include <ranges>

#include "choose/allocate.h"
#include "emit/emit.h"
#include "equalize/equalize.h"
#include "expect_error.h"
#include "graph/index.h"
#include "measure/fused_kernels.h"
#include "measure/verify.h"
#include "models.h"
#include "prepare/prepare.h"
#include "prepare/rewrite_lists.h"

namespace onnxq {
namespace {

struct Block {
  std::string name;
  std::string body;  ///< From h, a Conv's uneven output, to r.
  bool stays_integer = true;
};

Model model_with(const Block& block) {
  return make_model(
      fmt::format(
          R"((float[2,8,8,8] x, float[8,8,1,1] w1, float[8,8,1,1] w2, float[8,8,1,1] w3, float[8,1,3,3] pd, float[8,8,1,1] p, float[8,16,1,1] pc) => (float[] y)
    <float zero = {{0}}, float half = {{0.5}}, float three = {{3}}, float six = {{6}}> {{ h = Conv(x, w1) {} d = Conv<group=8, pads=[1,1,1,1]>(r, pd) y = Conv(d, p) }})",
          block.body),
      14, 100);
}

Quantization refined(const Model& model, Budget budget = {}) {
  Constraints constraints{.forms = {Form::integer, Form::stored}, .budget = std::move(budget)};
  if (constraints.budget.is_set()) constraints.reserve = {Form::floating};
  Job job({}, {});
  return choose(job, {prepare(model, test_runtime()), model, random_samples(model, 20)},
                constraints, kPolicy);
}

Model emitted(const Quantization& result) { return emit_qdq(result.model(), result.plan); }

class Blocks : public testing::TestWithParam<Block> {};

TEST_P(Blocks, AnyFactorsThatTheTiesAllowKeepTheFunction) {
  const Model model = apply_rewrites(prepare(model_with(GetParam()), test_runtime()),
                                     respelling_integer_rewrites());
  const ChannelTies ties = find_channel_ties(model, {});
  std::mt19937 random(2);
  std::vector<float> factors;
  factors.reserve(ties.pinned.size());
  for (const bool pinned : ties.pinned)
    factors.push_back(pinned ? 1 : std::uniform_real_distribution(0.05F, 2.0F)(random));
  const Model scaled = apply_factors(model, ties, factors, Ceilings::exact);
  EXPECT_GT(sqnr_between(model, scaled), 100);
  EXPECT_EQ(scaled.origins.contains("h_eq") || scaled.origins.contains("a_eq"),
            GetParam().stays_integer);
}

TEST_P(Blocks, FactorsAfterGatesKeepTheFunctionAndTheGatesWhole) {
  const Model model =
      apply_rewrites(prepare(model_with(GetParam()), test_runtime()), integer_rewrites());
  const ChannelTies ties = find_channel_ties(model, {}, GateFactors::after);
  std::mt19937 random(2);
  std::vector<float> factors;
  factors.reserve(ties.pinned.size());
  for (const bool pinned : ties.pinned)
    factors.push_back(pinned ? 1 : std::uniform_real_distribution(0.05F, 2.0F)(random));
  EXPECT_GT(sqnr_between(model, apply_factors(model, ties, factors, Ceilings::exact)), 100);
  EXPECT_FALSE(
      std::ranges::contains(std::views::values(ties.adjustments), Adjustment::restore_input));
}

TEST_P(Blocks, QuantizeWellInOneIntegerRegion) {
  const Model model = model_with(GetParam());
  const Model quantized = emitted(refined(model));
  EXPECT_GT(sqnr_between(model, quantized, /*optimized=*/true), 24);
  size_t conversions = 0;
  const Model optimized = optimized_graph(test_runtime(), quantized);
  for_each_node(optimized.graph,
                [&](const Node& node) { conversions += node.is("QuantizeLinear") ? 1 : 0; });
  EXPECT_EQ(conversions, GetParam().stays_integer ? 1U : 2U);
}

INSTANTIATE_TEST_SUITE_P(
    Refine, Blocks,
    testing::ValuesIn(std::vector<Block>{
        {"Relu", "r = Relu(h)"},
        {"Relu6AndPool", "c = Clip(h, zero, half) r = MaxPool<kernel_shape=[2,2]>(c)"},
        {"HardSwish", "r = HardSwish(h)"},
        {"HardSwishAndShift", "s = HardSwish(h) m = Mul(s, three) r = Sub(m, half)"},
        {"GateScaledFirst",
         "t = Add(three, h) c = Clip(t, zero, six) g = Div(c, six) r = Mul(g, h)"},
        {"Silu", "g = Sigmoid(h) r = Mul(h, g)"},
        {"SqueezeExcite",
         "m = ReduceMean<axes=[2,3]>(h) e = Conv(m, w2) g = HardSigmoid(e) r = Mul(g, h)"},
        {"Residual", "u = Relu(h) o = Conv(u, w2) r = Add(u, o)"},
        {"Concat", "o = Conv(x, w2) c = Concat<axis=1>(h, o) u = LeakyRelu(c) r = Conv(u, pc)"},
        {"Gelu", "t = Mul(h, half) e = Erf(t) o = Add(e, half) r = Mul(h, o)", false},
    }),
    [](const testing::TestParamInfo<Block>& block) { return block.param.name; });

/// The first layer's channels are uneven, and the second makes up for it.
Model uneven_model() {
  Model model =
      make_model(R"((float[4,16,6,6] x, float[16,16,1,1] w, float[16,1,3,3] pd) => (float[] y) {
    h = Conv(x, w) r = Relu(h) y = Conv<group=16>(r, pd) })",
                 13, 50);
  std::vector<float> gains;
  for (const float value : model.constants["pd"].values<float>()) {
    const size_t channel = gains.size() / 9;
    gains.push_back(value * std::pow(50.0F, static_cast<float>(channel) / 16));
  }
  model.constants["pd"] = make_tensor({16, 1, 3, 3}, gains);
  return model;
}

TEST(Choose, EqualizationRescuesUnevenChannels) {
  const Model model = uneven_model();
  const Quantization result = refined(model);
  ASSERT_TRUE(result.variant->replay.is_equalized);
  Job job({}, {});
  const Quantization plain =
      choose(job, {model, model, random_samples(model, 20)}, {}, policy_for(Effort::plain));
  EXPECT_GT(sqnr_between(model, emitted(result)), sqnr_between(model, emitted(plain)) + 6);
  EXPECT_GT(sqnr_between(model, result.variant->exact()), 100);
}

TEST(Choose, ReadersOfOneWeightShareItsFactors) {
  const Model model = make_model(
      R"((float[4,8] x, float[4,8] u, float[8,8] w1, float[8,8] w2, float[8,8] w3) => (float[] y, float[] z) {
    a = MatMul(x, w1) b = MatMul(u, w2) c = MatMul(a, w3) d = MatMul(b, w3) y = Relu(c) z = Tanh(d) })");
  const ChannelTies ties = find_channel_ties(model, {});
  std::vector<float> factors;
  factors.reserve(ties.pinned.size());
  for (const bool pinned : ties.pinned)
    factors.push_back(pinned ? 1 : 1.5F + static_cast<float>(factors.size()));
  const Model scaled = apply_factors(model, ties, factors, Ceilings::exact);
  EXPECT_TRUE(scaled.origins.contains("a_eq") && scaled.origins.contains("b_eq"));
  const Index index(scaled.graph);
  EXPECT_EQ(index.producer("c")->input(1), index.producer("d")->input(1));
  EXPECT_GT(sqnr_between(model, scaled), 100);
}

TEST(Choose, SmoothingFoldsIntoALayerNormOrGetsANodeOfItsOwn) {
  const Model model = make_model(
      R"((float[2,4,8] x, float[8] p, float[8] b, float[8,8] w1, float[8,8] w2) => (float[] y) {
    n = LayerNormalization(x, p, b) h = MatMul(n, w1) e = Erf(h) y = MatMul(e, w2) })",
      17);
  const ChannelTies ties = find_channel_ties(model, {});
  std::vector<float> factors;
  factors.reserve(ties.pinned.size());
  for (const bool pinned : ties.pinned)
    factors.push_back(pinned ? 1 : 1.5F + static_cast<float>(factors.size() % 5));
  const Model scaled = apply_factors(model, ties, factors, Ceilings::shared);
  EXPECT_EQ(operators_of(scaled), "LayerNormalization MatMul Erf Mul MatMul");
  EXPECT_GT(sqnr_between(model, scaled), 100);
}

/// A random tree of layers, each of which has three forms and writes a tensor of its own.
Menu random_menu(const std::vector<Node>& nodes, std::mt19937& random) {
  const auto draw = [&](unsigned most) { return static_cast<double>(random() % most) / 1000; };
  Menu menu{.groups = nodes.size(), .fixed_size = 0};
  for (size_t i = 0; i <= nodes.size(); ++i)
    menu.tensors.push_back({.conversion = draw(300),
                            .is_converted = i == 0 || random() % 4 == 0,
                            .source = i,
                            .noise = draw(100)});
  for (const Node& node : nodes) {
    const size_t number = menu.items.size();
    Item& item = menu.items.emplace_back(Item{.node = &node,
                                              .tensors = {random() % (number + 1), number + 1},
                                              .group = number,
                                              .has_weights = true});
    for (const Form form : {Form::integer, Form::stored, Form::dynamic})
      item.offers.push_back({form, form, {draw(1000), draw(200), draw(50)}});
  }
  return menu;
}

/// What one choice of offers costs, worked out from the definitions alone.
double cost_of(const Menu& menu, const std::vector<uint8_t>& picks, Prices prices) {
  double cost = 0;
  for (size_t i = 0; i < picks.size(); ++i) {
    const Figures& figures = menu.items[i].offers[picks[i]].figures;
    cost += figures.time + prices.size * figures.size + prices.noise * figures.noise;
  }
  for (const CodedTensor& tensor : menu.tensors) {
    std::array<bool, 2> is_read{tensor.is_converted, false};  // Otherwise, and as codes.
    for (size_t i = 0; i < picks.size(); ++i) {
      if (std::ranges::contains(menu.items[i].tensors, tensor.source))
        is_read[picks[i] == 0 ? 1 : 0] = true;
    }
    if (is_read[1]) cost += prices.noise * tensor.noise + (is_read[0] ? tensor.conversion : 0);
  }
  return cost;
}

constexpr std::array kThreeForms{Form::integer, Form::stored, Form::dynamic};

TEST(Allocate, NoOtherChoiceOfFormsCostsLess) {
  const std::vector<Node> nodes(5);
  std::mt19937 random(7);
  for (int trial = 0; trial < 100; ++trial) {
    const Menu menu = random_menu(nodes, random);
    const Prices prices{static_cast<double>(random() % 10), 2};
    double least = std::numeric_limits<double>::infinity();
    for (int choice = 0; choice < 243; ++choice) {
      std::vector<uint8_t> picks;
      for (int rest = choice; picks.size() < nodes.size(); rest /= 3) picks.push_back(rest % 3);
      least = std::min(least, cost_of(menu, picks, prices));
    }
    const Allocation best = allocate(menu, kThreeForms, prices);
    ASSERT_NEAR(cost_of(menu, best.picks, prices), least, 1e-6) << "trial " << trial;
    ASSERT_NEAR(best.figures.time + 2 * best.figures.size + prices.noise * best.figures.noise,
                least, 1e-6);
  }
}

TEST(Allocate, AlongTheFrontierNoiseFallsAndALimitOnSizeHolds) {
  const std::vector<Node> nodes(30);
  std::mt19937 random(3);
  for (int trial = 0; trial < 5; ++trial) {
    const Menu menu = random_menu(nodes, random);
    const std::vector<Allocation> points = frontier(menu, kThreeForms, 1e4);
    ASSERT_GT(points.size(), 3U);
    EXPECT_TRUE(std::ranges::is_sorted(
        points, std::greater(), [](const Allocation& point) { return point.figures.noise; }));
    const double limit = 0.9 * points.back().figures.size;
    for (const Allocation& point : frontier(menu, kThreeForms, 1e4, limit))
      EXPECT_LE(point.figures.size, limit);
  }
}

TEST(Choose, FactorsTravelThroughSplitsSlicesAndShuffles) {
  const Model model = make_model(
      R"((float[2,8,4,4] x, float[12,8,1,1] w1, float[4,4,1,1] w2, float[4,3,1,1] w3) => (float[] y, float[] z)
    <int64[5] groups = {2,3,4,4,4}, int64[4] image = {2,12,4,4}, int64[2] parts = {4,8}, int64[1] from = {-7}, int64[1] to = {99}, int64[1] one = {1}, int64[1] three = {3}> {
    h = Conv(x, w1) g = Reshape(h, groups) t = Transpose<perm=[0,2,1,3,4]>(g) s = Reshape(t, image)
    left, right = Split<axis=1>(s, parts) y = Conv(left, w2) some = Slice(right, from, to, one, three) z = Conv(some, w3) })");
  const ChannelTies ties = find_channel_ties(model, {});
  std::vector<float> factors;
  factors.reserve(ties.pinned.size());
  for (const bool pinned : ties.pinned)
    factors.push_back(pinned ? 1 : 1.5F + static_cast<float>(factors.size()));
  const Model scaled = apply_factors(model, ties, factors, Ceilings::shared);
  for (const char* tensor : {"h_eq", "s_eq", "left_eq", "some_eq"})
    EXPECT_TRUE(scaled.origins.contains(tensor)) << tensor;
  EXPECT_GT(sqnr_between(model, scaled), 100);
}

TEST(Choose, ABudgetHoldsOrIsRefused) {
  const Model model = model_with({"", "r = Relu(h)"});
  const Model quantized = emitted(refined(model, {.min_sqnr_db = 52}));
  EXPECT_GT(sqnr_between(model, quantized, /*optimized=*/true), 50);
  EXPECT_THROW(refined(model, {.min_sqnr_db = 150}), BudgetError);
  EXPECT_THROW(refined(model, {.min_agreement = 0.9}), UsageError);
}

TEST(Verify, SeesLostScoresBesideLargeBoxes) {
  const std::string graph =
      R"((float[4,8] x, float[8,4] w1, float[8,2] w2) => (float[6,4] y) <float pixels = {{640}}, float gain = {{{}}}> {{
    a = MatMul(x, w1) corners = Mul(a, pixels) l = MatMul(x, w2) s = Sigmoid(l) scores = Mul(s, gain) j = Concat<axis=1>(corners, scores) y = Transpose(j) }})";
  const Model model = make_model(fmt::format(fmt::runtime(graph), 1));
  const Samples samples = random_samples(model, 3);
  const Verification result = verify(
      test_runtime(), {model, model, make_model(fmt::format(fmt::runtime(graph), 0)), samples});
  ASSERT_EQ(result.outputs.at(0).parts.size(), 2U);
  EXPECT_GT(result.outputs[0].parts[0].sqnr_db, 100);
  EXPECT_NEAR(*result.outputs[0].sqnr_db, 0, 1e-6);
}

}  // namespace
}  // namespace onnxq

#include "search/refine.h"

#include <fmt/format.h>

#include <random>
#include <ranges>

#include "calibrate/calibrate.h"
#include "emit/emit.h"
#include "equalize/equalize.h"
#include "expect_error.h"
#include "fit/sweep.h"
#include "measure/fused_kernels.h"
#include "measure/verify.h"
#include "models.h"
#include "prepare/prepare.h"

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

Refined refined(const Model& model, const RefineOptions& options = {}) {
  return refine(test_runtime(), model, prepare(model, test_runtime()), random_samples(model, 20),
                nullptr, options);
}

Model emitted(const Refined& result) { return emit_qdq(result.draft.model, result.draft.plan); }

class Blocks : public testing::TestWithParam<Block> {};

TEST_P(Blocks, AnyFactorsThatTheTiesAllowKeepTheFunction) {
  const Model model = prepare_for_integers(prepare(model_with(GetParam()), test_runtime()));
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

TEST(Refine, EqualizationRescuesUnevenChannels) {
  const Model model = uneven_model();
  const Refined result = refined(model);
  ASSERT_EQ(result.steps.at(1).name, "equalization");
  EXPECT_GT(result.steps[1].sqnr_db, result.steps[0].sqnr_db + 6);
  EXPECT_GT(sqnr_between(model, result.float_model), 100);
}

TEST(Refine, SmoothingFoldsIntoALayerNormOrGetsANodeOfItsOwn) {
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

Draft plain_draft(const Model& model, const SampleSource& samples,
                  const PlanOptions& options = {}) {
  const Calibrator calibrator(test_runtime(), model, tensors_to_observe(model, {}));
  return make_draft(model, choose_ranges(calibrator.run(samples, false), {}, 1), options);
}

TEST(Fit, ALaterLayerMakesUpForAnErrorBeforeIt) {
  const Model model = make_model(
      "(float[64,8] x, float[8] p, float[8,8] w, float[8] b) => (float[] y) { h = Add(x, "
      "p) y = Gemm(h, w, b) }");
  const Samples samples = random_samples(model, 16);
  Draft draft = plain_draft(model, *samples, {with_weights_only({}, Form::stored)});
  std::vector<float> planted;
  for (const float shift : model.constant("p")->values<float>()) planted.push_back(shift + 0.3F);
  draft.model.constants["p"] = make_vector(planted);
  ASSERT_LT(sqnr_between(model, emit(draft.model, draft.plan)), 20);
  fit_layers(test_runtime(), model, *samples, kQuickFit, draft);
  EXPECT_GT(sqnr_between(model, emit(draft.model, draft.plan)), 40);
}

TEST(Fit, CompensatedRoundingBeatsNearestOnCorrelatedInputs) {
  // The first layer makes 64 inputs out of 4, so errors in the second's weights can cancel.
  const Model model = make_model(
      "(float[1,4,8,8] x, float[64,4,1,1] w1, float[16,64,1,1] w2) => (float[] y) { h = Conv(x, "
      "w1) y = Conv(h, w2) }");
  const Samples samples = random_samples(model, 16);
  const Assignments exact_first{{model.graph.nodes[0].name, {Form::floating}}};
  Draft draft =
      plain_draft(model, *samples, {with_weights_only({}, Form::stored), {}, exact_first});
  const double nearest = sqnr_between(model, emit(draft.model, draft.plan));
  fit_layers(test_runtime(), model, *samples, kQuickFit, draft);
  EXPECT_GT(sqnr_between(model, emit(draft.model, draft.plan)), nearest + 6);
}

/// Every set of layers is tried, on a graph with a branch, under random times and noises.
TEST(Allocate, NoOtherSetOfFloatLayersCostsLess) {
  const Model model = make_model(
      R"((float[1,8,4,4] x, float[8,8,1,1] w1, float[8,8,1,1] w2, float[8,8,1,1] w3, float[8,8,1,1] w4, float[8,8,1,1] w5) => (float[] y, float[] z) {
    a = Conv(x, w1) b = Conv(a, w2) y = Conv(b, w3) c = Conv(a, w4) z = Conv(c, w5) })");
  const Samples samples = random_samples(model, 4);
  std::vector<Draft> drafts;
  for (unsigned set = 0; set < 32; ++set) {
    PlanOptions options;
    for (unsigned i = 0; i < 5; ++i) {
      if ((set >> i & 1) != 0) options.assigned[model.graph.nodes[i].name] = {};
    }
    drafts.push_back(plain_draft(model, *samples, options));
  }
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed)
  const auto draw = [&](unsigned most) { return static_cast<double>(random() % most); };
  for (int trial = 0; trial < 200; ++trial) {
    Workload workload;
    Noise noise;
    for (const Node& node : model.graph.nodes) workload.nodes[node.name] = {draw(1000), draw(600)};
    for (const char* tensor : {"x", "a", "b", "c", "y", "z"}) {
      workload.conversions[tensor] = draw(300);
      noise.activations[tensor] = draw(100);
    }
    const auto cost_of = [&](const Draft& draft) {
      double cost = estimate_time(model, draft.plan, workload);
      for (const auto& [tensor, encoding] : draft.plan.activations)
        cost += 2 * noise.activations.at(tensor);
      return cost;
    };
    const std::vector<std::string> layers = layers_to_float(drafts[0], workload, noise, 2);
    unsigned chosen = 0;
    for (unsigned i = 0; i < 5; ++i)
      chosen |= std::ranges::contains(layers, model.graph.nodes[i].name) ? 1U << i : 0;
    ASSERT_EQ(cost_of(drafts[chosen]), std::ranges::min(drafts | std::views::transform(cost_of)))
        << "trial " << trial;
  }
}

TEST(Refine, FactorsTravelThroughSplitsSlicesAndShuffles) {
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

TEST(Refine, ABudgetHoldsOrIsRefused) {
  const Model model = model_with({"", "r = Relu(h)"});
  const Model quantized = emitted(refined(model, {.budget = {.min_sqnr_db = 52}}));
  EXPECT_GT(sqnr_between(model, quantized, /*optimized=*/true), 50);
  EXPECT_THROW(refined(model, {.budget = {.min_sqnr_db = 150}}), BudgetError);
  EXPECT_THROW(refined(model, {.budget = {.min_agreement = 0.9}}), UsageError);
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

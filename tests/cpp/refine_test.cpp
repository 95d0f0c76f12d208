#include "refine/refine.h"

#include <fmt/format.h>

#include "calibrate/calibrate.h"
#include "emit/emit.h"
#include "expect_error.h"
#include "measure/fused_kernels.h"
#include "measure/verify.h"
#include "models.h"
#include "prepare/prepare.h"
#include "refine/equalize.h"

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

TEST(Refine, BiasCorrectionRemovesAPlantedOffsetAtTheLayerThatHasIt) {
  const Model model = make_model(
      "(float[8,8] x, float[8,8] w1, float[8] b1, float[8,8] w2, float[8] b2) => (float[] y) { h = "
      "Gemm(x, w1, b1) r = Relu(h) y = Gemm(r, w2, b2) }");
  const Samples samples = random_samples(model, 16);
  const Calibration calibration = choose_ranges(
      Calibrator(test_runtime(), model, tensors_to_observe(model, {})).run(*samples, false), {}, 1);
  Draft draft = make_draft(model, calibration, {});
  std::vector<float> planted;
  for (const float bias : model.constant("b1")->values<float>()) planted.push_back(bias + 0.08F);
  draft.model.constants["b1"] = make_vector(planted);
  BiasCorrector(test_runtime(), model, draft.plan, calibration.statistics, *samples).correct(draft);
  for (const std::string name : {"b1", "b2"}) {
    EXPECT_THAT(
        draft.model.constants[name].values<float>(),
        testing::Pointwise(testing::FloatNear(0.02F), model.constant(name)->values<float>()));
  }
}

TEST(Refine, CompensatedRoundingBeatsNearestOnCorrelatedInputs) {
  // The first layer makes 64 inputs out of 4, so errors in the second's weights can cancel.
  const Model model = make_model(
      "(float[1,4,8,8] x, float[64,4,1,1] w1, float[16,64,1,1] w2) => (float[] y) { h = Conv(x, "
      "w1) y = Conv(h, w2) }");
  const Samples samples = random_samples(model, 8);
  const Calibration calibration = choose_ranges(
      Calibrator(test_runtime(), model, tensors_to_observe(model, {})).run(*samples, false), {}, 1);
  const Draft draft = make_draft(model, calibration, {});
  const std::string& layer = model.graph.nodes[1].name;
  const Encoding& encoding = draft.plan.nodes.at(layer).constants.at(1);
  const auto sqnr_with = [&](const Tensor& weight) {
    Model changed = model;
    changed.constants["w2"] = dequantize(quantize(weight, encoding), encoding);
    return sqnr_between(model, changed);
  };
  EXPECT_GT(sqnr_with(round_weights(test_runtime(), draft, *samples, kQuickRounding).at(layer)),
            sqnr_with(*model.constant("w2")) + 6);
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

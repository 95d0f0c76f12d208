// The sweep, and the weights that it reads without storing them.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>

#include "core/derived.h"
#include "core/spill.h"
#include "emit/emit.h"
#include "fit/patches.h"
#include "fit/solve_inputs.h"
#include "fit/sweep.h"
#include "graph/edit.h"
#include "graph/schema.h"
#include "models.h"
#include "runtime/session.h"

namespace onnxq {
namespace {

const Device& test_device() {
  static const std::shared_ptr<const Device> device = cpu_device(test_runtime());
  return *device;
}

Plan stored_plan(const Model& model, const Assignments& assigned = {}) {
  return make_plan(model, {}, {in_form({}, Form::stored), {}, assigned});
}

/// What fitting adds to the SQNR.
double gain_of_fitting(const Model& model, Plan plan) {
  const double nearest = sqnr_between(model, emit(model, plan));
  fit_layers(test_runtime(), test_device(), model, *random_samples(model, 16), kPolicy.fit, plan);
  return sqnr_between(model, emit(model, plan)) - nearest;
}

TEST(Fit, ALaterLayerMakesUpForAnErrorBeforeIt) {
  const Model model = make_model(
      "(float[64,8] x, float[8] p, float[8,8] w, float[8] b) => (float[] y) { h = Add(x, p) y = "
      "Gemm(h, w, b) }");
  Plan plan = stored_plan(model);
  std::vector<float> planted;
  for (const float shift : model.constant("p")->values<float>()) planted.push_back(shift + 0.3F);
  plan.biases["p"] = make_vector(planted);
  EXPECT_GT(gain_of_fitting(model, plan), 20);
}

TEST(Fit, CompensatedRoundingBeatsNearestOnCorrelatedInputs) {
  // The first layer makes 64 inputs out of 4, so errors in the second's weights can cancel.
  const Model model = make_model(
      "(float[1,4,8,8] x, float[64,4,1,1] w1, float[16,64,1,1] w2) => (float[] y) { h = Conv(x, "
      "w1) y = Conv(h, w2) }");
  EXPECT_GT(
      gain_of_fitting(model, stored_plan(model, {{model.graph.nodes[0].name, {Form::floating}}})),
      6);
}

TEST(Fit, AWeightWithTwoReadersIsFittedToBoth) {
  const Model model =
      make_model(R"((float[32,4] x, float[4,64] w1, float[64,16] w2) => (float[] y, float[] z) {
    h = MatMul(x, w1) n = Neg(h) y = MatMul(h, w2) z = MatMul(n, w2) })");
  EXPECT_GT(
      gain_of_fitting(model, stored_plan(model, {{model.graph.nodes[0].name, {Form::floating}}})),
      6);
}

TEST(Patches, TimesTheWeightTheyGiveTheConvsOutput) {
  for (const char* attributes :
       {"strides=[2,3], pads=[0,2,1,0]", "dilations=[2,1]",
        "auto_pad=\"SAME_LOWER\", strides=[2,2]", "auto_pad=\"SAME_UPPER\""}) {
    const Model model = make_model(
        fmt::format("(float[1,3,9,8] x, float[1,3,2,3] w) => (float[] y) {{ y = Conv<{}>(x, w) }}",
                    attributes));
    const Node& conv = model.graph.nodes[0];
    const Layer layer = *as_layer(model, conv);
    const Sample sample = random_samples(model, 1)->load(0);
    const Eigen::VectorXf found =
        sample_patches(conv, layer, sample[0].tensor, {1000}) *
        Eigen::Map<const Eigen::VectorXf>(layer.weight.values<float>().data(), 18);
    const Tensor wanted = Session(test_runtime(), model).run(sample).front();
    EXPECT_THAT(std::span(found.data(), found.size()),
                testing::Pointwise(testing::FloatNear(1e-5F), wanted.values<float>()))
        << attributes;
  }
}

TEST(Patches, EachSampleGivesOtherPositions) {
  const Model model =
      make_model("(float[100,1] x, float[1,2] w) => (float[] y) { y = MatMul(x, w) }");
  const Node& product = model.graph.nodes[0];
  const Tensor input = random_samples(model, 1)->load(0)[0].tensor;
  std::set<float> seen;
  for (size_t sample = 0; sample < 10; ++sample)
    seen.insert_range(
        sample_patches(product, *as_layer(model, product), input, {5, sample}).col(0).eval());
  EXPECT_GT(seen.size(), 45U);
}

TEST(Moments, AVarianceSurvivesALargeOffset) {
  const Model model =
      make_model("(float[1,4] x, float[4,2] w) => (float[] y) { y = MatMul(x, w) }");
  Moments moments = make_moments(*as_layer(model, model.graph.nodes[0]), 4, false);
  std::mt19937 random(1);
  const Tensor values = random_tensor({4, 3000}, random, 9999, 10001);
  add_rows(moments,
           std::array{
               Patches{Eigen::Map<const Eigen::MatrixXf>(values.values<float>().data(), 3000, 4)}},
           test_device(), 2);
  const BlockSolution solution =
      solve_inputs(moments, /*has_bias=*/false, test_device(), 1).solutions.at(0);
  EXPECT_FALSE(solution.has_failed);
  const Eigen::MatrixXd& products = moments.blocks[0].products;
  // The difference of two inputs has no offset, and twice the variance of a uniform one.
  EXPECT_NEAR((products(0, 0) - 2 * products(0, 1) + products(1, 1)) / 3000, 2.0 / 3, 0.05);
}

TEST(Derived, AWeightThatIsNotStoredReadsLikeOneThatIs) {
  std::mt19937 random(5);
  const Derivation derivation{convert(random_tensor({700, 512}, random), DataType::bfloat16),
                              {std::vector(700, 0.5F), std::vector(512, 3.0F)}};
  // Untouched memory that uses up what may stay there.
  std::vector<Tensor> ballast;
  for (const int64_t size : {10'000'000, 1'000'000}) {
    while (may_stay_in_memory(size))
      ballast.push_back(stowed(allocate_tensor(DataType::uint8, {size}).tensor));
  }
  const Tensor lazy = derived(derivation);
  const Tensor stored = compute(derivation);
  ASSERT_NE(derivation_of(lazy), nullptr);
  for (const int axis : {0, 1}) {
    EXPECT_TRUE(is_identical(sliced(lazy, axis, 100, 50), sliced(stored, axis, 100, 50)));
    EXPECT_EQ(measure_ranges(lazy, axis).channels, measure_ranges(stored, axis).channels);
    EXPECT_EQ(block_ranges(lazy, axis, 48), block_ranges(stored, axis, 48));
  }
  EXPECT_TRUE(is_identical(lazy, stored));
}

TEST(Derived, InferringTypesComputesNoWeight) {
  // It is too large to stay in memory, and has no elements to compute it from.
  const Shape shape{16'384, 8192};
  Model model{.graph = {.name = "g"}, .opsets = {{"", 17}}, .ir_version = 8};
  model.constants.emplace("w", derived({{DataType::float16, shape}}));
  model.graph.nodes.push_back(make_node(model, "Relu", {"w"}, "y"));
  infer_types(model);
  EXPECT_EQ(model.type_of("y").shape, shape);
}

}  // namespace
}  // namespace onnxq

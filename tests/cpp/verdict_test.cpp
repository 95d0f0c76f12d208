#include "report/verdict.h"

#include <gmock/gmock.h>

#include "graph/schema.h"
#include "measure/verify.h"
#include "models.h"
#include "prepare/prepare.h"
#include "task/closeness.h"

namespace onnxq {
namespace {

using testing::HasSubstr;

/// Each of these makes the reference another model than the user's. `w` is what gets damaged.
constexpr std::array kModelsWithOwnReference{
    R"((float[4,8] x, float[8,8] w, float[8,8] w2) => (float[4,16] y) {
         a = MatMul(x, w)  c = MatMul(x, w2)  y = Concat<axis=1>(a, c) })",
    R"((float[16,8] x, float[8,8] w) => (int64[16,2] y) <int64[1] k = {2}> {
         s = MatMul(x, w)  top, at = TopK(s, k)  y = Add(at, at) })",
    R"((float[16,8] x, float[8,8] w, float[8,8] w2) => (float[16,8] y) {
         s = MatMul(x, w2)  at = ArgMax<axis=1, keepdims=0>(s)  y = Gather(w, at) })",
    R"((float[4,8] x, float[8,8] w, float[8,8] w2) => (float[4,8] y) <float zero = {0}> {
         sum = ReduceSum<keepdims=0>(x)  go = Greater(sum, zero)  h = MatMul(x, w)
         y = If(go)<then_branch = yes () => (float[4,8] a) { a = MatMul(h, w2) },
                    else_branch = no () => (float[4,8] c) { c = Relu(h) }> })",
};

TEST(Verdict, SeesAWrongRewrite) {
  for (const char* text : kModelsWithOwnReference) {
    SCOPED_TRACE(text);
    const Model original = make_model(text);
    const Samples samples = random_samples(original, 8);
    Model prepared = prepare(original, test_runtime());
    const auto level = [&] {
      return verdict_of(verify(test_runtime(), {original, prepared, prepared, samples})).level;
    };
    EXPECT_EQ(level(), "good");
    std::mt19937 random(1);
    prepared.constants.at("w") = random_tensor({8, 8}, random);
    EXPECT_EQ(level(), "poor");
    const Evaluator for_many(test_runtime(), prepared, samples, {}, &original);
    EXPECT_EQ(closeness_of(for_many.evaluate(prepared)), Closeness::far_off);
  }
}

TEST(Verdict, DoublesTheUncertaintyOfAScoreThatChoseTheModel) {
  const std::vector<TaskTally> all_right(60, {.value = 1, .weight = 1, .cases = 1});
  Verification checked{.outputs = {{.name = "y", .sqnr_db = 25, .is_scored = true}},
                       .task = total_score({TaskName::classification}, all_right)};
  EXPECT_EQ(verdict_of(checked).level, "good");
  EXPECT_THAT(verdict_of(checked).evidence, HasSubstr("1.00 ± 0.02"));
  checked.chose_the_model = true;
  EXPECT_EQ(verdict_of(checked).level, "fair");
  EXPECT_THAT(verdict_of(checked).evidence, HasSubstr("1.00 ± 0.03"));
  EXPECT_THAT(verdict_of(checked).evidence, HasSubstr("also chose the model"));
}

TEST(Verdict, WantsAMarginFromAnSqnrThatChoseTheModel) {
  Verification checked{.outputs = {{.name = "y", .sqnr_db = 30.5, .sqnr_uncertainty_db = 0.8}}};
  EXPECT_EQ(verdict_of(checked).level, "good");
  checked.chose_the_model = true;
  EXPECT_EQ(verdict_of(checked).level, "fair");
  EXPECT_THAT(verdict_of(checked).evidence, HasSubstr("30.5 ± 1.6 dB"));
}

}  // namespace
}  // namespace onnxq

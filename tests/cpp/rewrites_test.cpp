// Each rewrite must keep the function, and leave the operators that it promises.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "models.h"
#include "prepare/prepare.h"
#include "prepare/rewrite_lists.h"

namespace onnxq {
namespace {

struct Case {
  std::string name;
  /// From x, or from h = Conv(x), to r.
  std::string body;
  std::string operators;
  int opset = 13;
};

constexpr const char* kConstants =
    R"(<float zero = {0}, float one = {1}, float three = {3}, float six = {6}, float sixth = {0.16666667}, float half = {0.5}>)";

std::string name_of(const testing::TestParamInfo<Case>& info) { return info.param.name; }

class Prepare : public testing::TestWithParam<Case> {};

TEST_P(Prepare, KeepsTheFunction) {
  const Model model = make_model(
      fmt::format(
          R"((float[2,4,5,6] x, float[4,4,3,3] w, float[4] b, float[4] p, float[120,4] wm) => (float[] r) {} {{ {} }})",
          kConstants, GetParam().body),
      GetParam().opset);
  const Model prepared = prepare(model, test_runtime());
  EXPECT_EQ(operators_of(prepared), GetParam().operators);
  EXPECT_GT(sqnr_between(model, prepared), 100);
}

INSTANTIATE_TEST_SUITE_P(
    Rewrites, Prepare,
    testing::ValuesIn(std::vector<Case>{
        {"BatchNorm", "h = Conv(x, w, b) r = BatchNormalization(h, b, b, b, p)", "Conv"},
        {"BatchNormAfterConvTranspose",
         "h = ConvTranspose(x, w) r = BatchNormalization(h, p, b, b, p)", "ConvTranspose"},
        {"BatchNormAfterMatMul",
         "f = Flatten(x) h = MatMul(f, wm) r = BatchNormalization(h, p, b, b, p)", "Flatten Gemm"},
        {"BatchNormOfASharedTensor",
         "h = Conv(x, w) n = BatchNormalization(h, p, b, b, p) r = Add(n, h)",
         "Conv BatchNormalization Add"},
        {"FactorsBetweenLayers",
         "h = Conv(x, w) m = Mul(three, h) s = Sub(one, m) d = Div(s, six) r = Conv(d, w)",
         "Conv Conv"},
        {"FactorsAfterTheLastLayer", "h = Conv(x, w, b) r = Mul(h, six)", "Conv Mul"},
        {"GemmAttributes", "f = Flatten(x) r = Gemm<alpha=2.0, beta=0.5>(f, wm, three)",
         "Flatten Gemm"},
        {"GemmWithAComputedAddend", "f = Flatten(x) c = MatMul(f, wm) r = Gemm<beta=0.5>(f, wm, c)",
         "Flatten MatMul Mul Gemm Add"},
        {"Sum", "r = Sum(x, x, one)", "Add Add"},
        {"Identities",
         "a = Identity(x) d = Dropout(a) c = Cast<to=1>(d) m = Mul(c, one) n = Neg(m) r = "
         "Identity(n)",
         "Neg"},
        {"ZeroPadding",
         "q = Constant<value_ints=[0,0,1,0,0,0,2,1]>() h = Pad(x, q) r = Conv<pads=[1,0,0,1]>(h, "
         "w)",
         "Conv"},
        {"OtherPadding",
         "q = Constant<value_ints=[0,0,1,0,0,0,2,1]>() h = Pad(x, q, one) r = Conv(h, w)",
         "Pad Conv"},
        {"ComputedWeight", "t = Transpose<perm=[1,0,2,3]>(w) n = Neg(t) r = Conv(x, n)", "Conv"},
        {"StaticShape", "s = Shape(x) n = Neg(x) r = Reshape(n, s)", "Neg Reshape"},
        {"ConstantThatWouldInflate", "s = Shape(x) e = Expand(three, s) r = Add(x, e)",
         "Expand Add"},
        {"Upsample7", R"(r = Upsample<scales=[1.0,1.0,2.0,1.5], mode="linear">(x))", "Resize", 7},
        {"Attributes9",
         "s = Slice<starts=[1], ends=[4], axes=[2]>(x) c = Clip<min=-0.5>(s) q = "
         "Pad<pads=[0,0,1,1,0,0,0,0], value=2.0>(c) r, i = TopK<k=2>(q)",
         "Slice Clip Pad TopK", 9},
        {"Resize10Up", "s = Constant<value=float[4]{1,1,1.7,3}>() r = Resize(x, s)", "Resize", 10},
        {"Resize10Down", "s = Constant<value=float[4]{1,1,0.7,0.4}>() r = Resize(x, s)", "Resize",
         10},
        {"Hardmax11", "r = Hardmax<axis=2>(x)", "Flatten Hardmax Reshape", 11},
        {"LastAxisSoftmax11", "r = Softmax<axis=3>(x)", "Softmax", 11},
        {"Axes12",
         "u = Unsqueeze<axes=[0]>(x) s = ReduceSum<axes=[2]>(u) q = Squeeze<axes=[0]>(s) r, o = "
         "Split<axis=3, split=[2,4]>(q)",
         "Unsqueeze ReduceSum Squeeze Split", 12},
    }),
    name_of);

class PrepareForIntegers : public testing::TestWithParam<Case> {};

TEST_P(PrepareForIntegers, KeepsTheFunction) {
  const Model model = make_model(
      fmt::format(
          R"((float[2,4,7,8] x, float[4,4,3,3] w, float[4,4,1,1] w2, float[4,1,3,3] wd, float[4] b, float[4] p) => (float[] y) {} {{
    h = Conv(x, w, b) {} y = Conv(r, w2) }})",
          kConstants, GetParam().body),
      GetParam().opset);
  const Model prepared =
      apply_rewrites(prepare(model, test_runtime()), respelling_integer_rewrites());
  EXPECT_EQ(operators_of(prepared), "Conv " + GetParam().operators + " Conv");
  EXPECT_GT(sqnr_between(model, prepared), 100);
}

INSTANTIATE_TEST_SUITE_P(
    Rewrites, PrepareForIntegers,
    testing::ValuesIn(std::vector<Case>{
        {"HardSwish", "r = HardSwish(h)", "Add Clip Mul", 14},
        {"HardSwishSpelledOut",
         "a = Add(h, three) c = Clip(a, zero, six) m = Mul(h, c) r = Div(m, six)", "Add Clip Mul"},
        {"HardSwishByHardSigmoid", "g = HardSigmoid<alpha=0.16666667>(h) r = Mul(g, h)",
         "Add Clip Mul Mul"},
        {"HardSigmoid", "r = HardSigmoid(h)", "Clip"},
        {"SiluByExp", "n = Neg(h) e = Exp(n) d = Add(one, e) r = Div(h, d)", "Sigmoid Mul"},
        {"SpatialMean", "r = ReduceMean<axes=[-1,2]>(h)", "GlobalAveragePool"},
        {"OtherMean", "r = ReduceMean<axes=[3]>(h)", "ReduceMean"},
        {"NormBeforeALayer", "a = Relu(h) r = BatchNormalization(a, b, b, b, p)", "Relu"},
        {"NormBeforeARelu", "a = Relu(h) n = BatchNormalization(a, b, b, b, p) r = Relu(n)",
         "Relu Conv Relu"},
        {"ShiftBeforePadding",
         "a = Relu(h) m = Mul(a, half) s = Add(m, three) r = Conv<group=4, pads=[1,1,1,1]>(s, wd)",
         "Relu Add Conv"},
        {"NormBeforePadding",
         "a = Relu(h) n = BatchNormalization(a, p, b, b, p) r = Conv<group=4, pads=[1,1,1,1]>(n, "
         "wd)",
         "Relu Conv Conv"},
    }),
    name_of);

TEST(Prepare, ComputesFloat16InFloat32BehindTheSameInterface) {
  const Model model = make_model(
      "(float16[2,8] x, float16[8,8] w) => (float16[2,8] y) { h = MatMul(x, w) y = Relu(h) }");
  const Model prepared = prepare(model, test_runtime());
  EXPECT_EQ(operators_of(prepared), "Cast MatMul Relu Cast");
  EXPECT_GT(sqnr_between(model, prepared), 55);
}

}  // namespace
}  // namespace onnxq

// Encodings of every width, the rewrites that other targets need, and the overrides file.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "graph/schema.h"
#include "models.h"
#include "onnxq/error.h"
#include "plan/style.h"
#include "prepare/prepare.h"
#include "prepare/rewrite_lists.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

TEST(Styles, EveryValueComesBackWithinHalfAStep) {
  std::mt19937 random(1);
  const auto pick = [&](int count) { return static_cast<int>(random() % count); };
  for (int trial = 0; trial < 400; ++trial) {
    const Tensor values = random_tensor({1 + pick(40), 1 + pick(9)}, random, -0.3F, 2);
    Style style{choices(DataType{})[pick(6)].second, pick(2) == 0, pick(2) == 0};
    if (pick(3) > 0) style.axis = pick(2);
    if (style.axis && pick(2) == 0) style.block_size = 16;
    const Encoding encoding = encode_constant("w", values, style, nullptr);
    ASSERT_EQ(checked_size(parameter_shape(values.shape, encoding)), encoding.scales.size());
    const Tensor restored = dequantize(quantize(values, encoding), encoding);
    const AxisLayout layout = layout_around(values.shape, style.axis);
    for (size_t i = 0; i < values.size(); ++i) {
      const float step = encoding.scales[parameter_index(layout, style.block_size, i)];
      ASSERT_NEAR(restored.values<float>()[i], values.values<float>()[i], 0.51F * step) << trial;
    }
  }
}

TEST(Styles, FourBitCodesArePackedLowNibbleFirst) {
  const Tensor codes = packed(make_vector<int8_t>({-8, 7, -1}), DataType::int4);
  EXPECT_THAT(codes.bytes(), testing::ElementsAre(std::byte{0x78}, std::byte{0x0f}));
}

constexpr const char* kSignature = R"((float[2,4,6] x, float[6] p, float[6] b) => (float[] r)
    <float one = {1}, float two = {2}, float three = {3}, float half = {0.5}, float tiny = {1e-12},
     float root = {1.4142135}, float inverse = {0.70710678}, float k = {0.79788456},
     float c = {0.044715}, float eps = {1e-5}>)";

TEST(EveryOperator, CompositesBecomeOneOperator) {
  const std::string centre = "m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) ";
  const std::string root = " v = ReduceMean<axes=[2]>(s) e = Add(v, eps) q = Sqrt(e) ";
  for (const auto& [body, operators] : std::vector<std::pair<std::string, std::string>>{
           {"z = Div(x, root) e = Erf(z) g = Add(e, one) m = Mul(x, g) r = Mul(m, half)", "Gelu"},
           {"h = Mul(half, x) z = Mul(x, inverse) e = Erf(z) g = Add(one, e) r = Mul(h, g)",
            "Gelu"},
           {"u = Pow(x, three) v = Mul(c, u) s = Add(x, v) z = Mul(k, s) t = Tanh(z) "
            "g = Add(t, one) h = Mul(g, half) r = Mul(x, h)",
            "Gelu"},
           {"e = Erf(x) g = Add(e, one) m = Mul(x, g) r = Mul(m, half)", "Erf Add Mul Mul"},
           {centre + "s = Pow(d, two)" + root + "n = Div(d, q) g = Mul(n, p) r = Add(g, b)",
            "LayerNormalization"},
           {centre + "s = Mul(d, d)" + root + "i = Reciprocal(q) r = Mul(d, i)",
            "LayerNormalization"},
           {centre + "s = Mul(x, x)" + root + "r = Div(d, q)",
            "ReduceMean Sub Mul ReduceMean Add Sqrt Div"},
           {"l = ReduceL2<axes=[1]>(x) f = Clip(l, tiny) s = Shape(x) e = Expand(f, s) r = Div(x, "
            "e)",
            "LpNormalization"},
       }) {
    const Model model = make_model(fmt::format("{} {{ {} }}", kSignature, body));
    const Model fused = prepare_for_every_operator(prepare(model, test_runtime()));
    EXPECT_EQ(operators_of(fused), operators) << body;
    EXPECT_GT(sqnr_between(model, fused), 90) << body;
  }
}

TEST(EveryOperator, RaisingTo21KeepsTheFunction) {
  for (const char* body :
       {"r = ReduceMax<axes=[1], keepdims=0>(x)", "r = ReduceLogSumExp(x)",
        "a, r = Split<axis=2>(x)", "r = GridSample<mode=\"bicubic\">(y, y)", "r = DFT(y)"}) {
    const char* pairs = "g = Constant<value_ints=[2,4,3,2]>() y = Reshape(x, g)";
    const Model model = make_model(fmt::format("{} {{ {} {} }}", kSignature, pairs, body), 17);
    Model raised = model;
    raise_opset(raised, kWideCodesOpset);
    check_model(raised);
    EXPECT_GT(sqnr_between(model, raised), 100) << body;
  }
}

TEST(PointwiseFusion, ChannelMapsBecomeMulAndAdd) {
  const Model model =
      make_model(R"((float[2,4,5,6] x, float[4,1,1,1] w, float[4] b) => (float[] r) {
      h = Conv<group=4>(x, w, b) s = Conv<group=4, strides=[2,2]>(h, w) r = Conv<group=4>(s, w) })");
  const Model spelled = apply_rewrites(model, pointwise_fusion_rewrites());
  EXPECT_EQ(operators_of(spelled), "Mul Add Conv Mul");
  EXPECT_GT(sqnr_between(model, spelled), 100);
}

TEST(OverridesFile, RoundTripsExactly) {
  std::mt19937 random(2);
  Overrides overrides{.nodes = {{"a \"b\"\n", Form::floating}},
                      .replay = Replay{.effort = Effort::max,
                                       .is_fitted = true,
                                       .form = Form::blocks8,
                                       .scaled = std::vector<std::string>{"h"},
                                       .unclipped = {"r"},
                                       .is_centred = true,
                                       .fit_samples = 12}};
  for (int i = 0; i < 200; ++i) {
    const float value = std::exp(std::uniform_real_distribution<float>(-60, 60)(random));
    overrides.tensors[fmt::format("t{}", i)] =
        i % 2 == 0 ? TensorOverride{.type = DataType::int16,
                                    .range = Range{-value / 3, value},
                                    .symmetric = true}
                   : TensorOverride{.scales = {value, 1}, .zero_points = {i, -i}, .axis = -1};
  }
  EXPECT_TRUE(parse_overrides(format_overrides(overrides)) == overrides);
}

TEST(OverridesFile, DamageIsAnErrorOrAnotherValidFile) {
  const std::string text = R"({"format": "onnxq-overrides", "version": 1, "nodes": {"n": "float"},
      "replay": {"effort": "plain", "steps": ["a"]}, "tensors": {"x": {"range": [-1, 2]},
      "w": {"type": "int8", "scale": [1], "zero_point": [0], "axis": 0, "symmetric": true}}})";
  std::mt19937 random(3);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    std::string damaged = text;
    damaged[random() % text.size()] = "0-9e\"[]{},: \xff"[random() % 13];
    try {
      const Overrides read = parse_overrides(damaged);
      EXPECT_TRUE(parse_overrides(format_overrides(read)) == read) << damaged;
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace onnxq

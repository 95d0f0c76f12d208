// The backward pass against differences, and predicted noise against the real thing.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "emit/emit.h"
#include "models.h"
#include "observe/gradient_rules.h"
#include "observe/sensitivities.h"

namespace onnxq {
namespace {

class GradientRules : public testing::TestWithParam<std::string> {};

/// For a random direction d and projection v, v . (f(x + d) - f(x - d)) / 2 is the gradient times
/// d.
TEST_P(GradientRules, AgreeWithDifferences) {
  const Model model = make_model(
      fmt::format(
          R"((float[2,4,6,6] x, float[6,2,3,3] wc, float[4,3,2,2] wt, float[6,5] wm, float[6] p, float[4] pc, float[4] b,
    float[24,64] wq, float[6,8] pcos, float[6,8] psin, float[2,4,6,6] wbias) => (float[] y)
    <int64[1] one = {{1}}, int64[1] three = {{3}}, int64[3] picks = {{0,3,0}}, int64[8] pads = {{0,0,1,0,0,0,2,1}},
     float[4] twice = {{1,1,2,2}}, float two = {{2}}, float half = {{0.5}}, int64[2] flat = {{8,36}},
     int64[3] tokens = {{2,6,24}}, int32[2] last = {{5,5}}, int32 total = {{6}}, int64[1] first = {{0}}> {{ {} }})",
          GetParam()),
      17);
  std::mt19937 drawing(1);
  const Tensor x = random_tensor({2, 4, 6, 6}, drawing);
  const Tensor direction = random_tensor(x.shape, drawing, -1e-3F, 1e-3F);
  const Session session(test_runtime(), model);
  const auto at = [&](float sign) {
    return session.run({{"x", tensor_of(x.shape, array_of(x) + sign * array_of(direction))}})
        .front();
  };
  const Tensor above = at(1);
  const Tensor below = at(-1);
  const TapeNeeds needs = find_tape_needs(model, {"y"});
  Tape tape;
  Recorder(test_runtime(), model, needs.shapes, needs.values).run({{"x", x}}, tape);
  std::mt19937_64 random(2);
  const Tensor projection = random_signs(above.shape, 1, random);
  Eigen::ArrayXf terms;
  const auto at_tensor = [&](const std::string& name, const Tensor& gradient) {
    if (name == "x") terms = array_of(gradient) * array_of(direction);
  };
  run_backward(*cpu_device(test_runtime()), model, needs.carriers, tape, {{"y", projection}},
               random, {at_tensor, [](const Node&, const Tensor&, const Tensor&) {}});
  const float wanted = (array_of(projection) * (array_of(above) - array_of(below))).sum() / 2;
  EXPECT_NEAR(terms.sum(), wanted, 0.03 * terms.matrix().norm());
}

// The attention has two heads of queries and one of keys, each of size 16.
std::string attention(std::string_view attributes, std::string_view inputs = "") {
  return fmt::format(
      "r = Reshape(x, tokens) m = MatMul(r, wq) y, k, v = com.microsoft.GroupQueryAttention"
      "<num_heads=2, kv_num_heads=1, {}>(m, , , , , last, total{})",
      attributes, inputs);
}

INSTANTIATE_TEST_SUITE_P(Decoders, GradientRules,
                         testing::Values(attention("scale=0.5"),
                                         attention("softcap=0.5, local_window_size=3"),
                                         attention("do_rotary=1", ", pcos, psin"),
                                         "r = Reshape(x, tokens) m = MatMul(r, wq) "
                                         "y = com.microsoft.RotaryEmbedding<num_heads=4, "
                                         "rotary_embedding_dim=16>(m, first, pcos, psin)"));

INSTANTIATE_TEST_SUITE_P(
    Encoders, GradientRules,
    testing::Values("r = Reshape(x, tokens) q = MatMul(r, wq) k = Sin(q) v = Tanh(q) "
                    "y = com.microsoft.MultiHeadAttention<num_heads=4>(q, k, v)",
                    "r = Reshape(x, tokens) q = MatMul(r, wq) k = Sin(q) v = Tanh(q) "
                    "y = com.microsoft.MultiHeadAttention<num_heads=4>(q, k, v, , , wbias)"));

INSTANTIATE_TEST_SUITE_P(
    Observe, GradientRules,
    testing::Values(
        "y = Conv<group=2, strides=[2,3], pads=[1,0,0,1]>(x, wc)",
        "y = Conv<group=2, strides=[2,2], auto_pad=\"SAME_UPPER\">(x, wc)",
        "y = ConvTranspose<strides=[2,2]>(x, wt)", "y = MatMul(x, wm)",
        "t = Transpose<perm=[0,1,3,2]>(x) s = MatMul(x, t) y = Softmax(s)",
        "y = LogSoftmax<axis=1>(x)", "m = ReduceMean<axes=[2], keepdims=0>(x) y = Tanh(m)",
        "g = GlobalAveragePool(x) s = Sigmoid(g) y = Mul(x, s)",
        "n = ReduceL2<axes=[-1]>(x) y = Div(x, n)",
        "m = ReduceMax<axes=[1]>(x) d = Sub(x, m) y = Exp(d)",
        "s = Pow(x, two) a = Add(s, half) r = Sqrt(a) y = Log(r)", "h = HardSwish(x) y = Erf(h)",
        "r = Relu(x) y = Mul(r, r)", "m = Max(x, half) d = Sub(m, half) y = Mul(d, d)",
        "y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)",
        "y = AveragePool<kernel_shape=[3,2], strides=[2,2]>(x)", "y = LayerNormalization(x, p)",
        "y = InstanceNormalization(x, pc, b)", "y = BatchNormalization(x, pc, b, b, pc)",
        "s = Slice(x, one, three, one) g = Gather<axis=1>(x, picks) y = Concat<axis=1>(s, g)",
        "l, r = Split<axis=1>(x) y = Mul(l, r)", "y = Pad(x, pads, half)", "y = Resize(x, , twice)",
        "r = Reshape(x, flat) y = Sin(r)"));

TEST(Sensitivities, PredictTheNoiseOfEachWeight) {
  const Model model = make_model(
      R"((float[2,8,12,12] x, float[32,8,3,3] w1, float[32,32,1,1] w2, float[10,24] w3) => (float[] y) {
    a = Conv(x, w1) r = Relu(a) c = Conv(r, w2) t = Tanh(c) y = MatMul(t, w3) })",
      13, 10);
  const Sensitivities measured =
      measure_sensitivities(test_runtime(), *cpu_device(test_runtime()), model, {}, TaskName::none,
                            *random_samples(model, 16));
  for (const Node& node : model.graph.nodes) {
    if (!is_weighted(node)) continue;
    const Plan plan =
        make_plan(model, {}, {in_form({}, Form::floating), {}, {{node.name, {Form::stored}}}});
    const double noise = measured.nodes.at(node.name).noise(*as_layer(model, node),
                                                            plan.of(node).constants.at(1), false);
    EXPECT_NEAR(-10 * std::log10(noise), sqnr_between(model, emit(model, plan)), 2) << node.name;
  }
}

}  // namespace
}  // namespace onnxq

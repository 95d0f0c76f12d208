// Seeded graphs made of what the rewrites look for, and of near misses. No list of rewrites may
// change what one computes.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <set>

#include "graph/schema.h"
#include "models.h"
#include "prepare/prepare.h"
#include "prepare/rewrite_lists.h"

namespace onnxq {
namespace {

/// Each makes `y` from `v`, both [1,4,4,4]. `#` makes names unique, and `$` is a random constant.
/// `t#` may also become an output of the model.
const std::vector<std::string> kPieces{
    "t# = Mul(v, $) y = Add($, t#)",
    "t# = Sub($, v) y = Div(t#, $)",
    "t# = Conv(v, w, b) y = BatchNormalization(t#, p, b, b, p)",
    "t# = ConvTranspose<group=4>(v, wd) y = BatchNormalization(t#, p, b, b, p)",
    ("t# = ConvTranspose<strides=[3,3]>(v, w3, b) r# = Relu(t#) "
     "y = Conv<strides=[3,3]>(r#, w3)"),
    "t# = ConvTranspose<strides=[3,3]>(v, w3) y = Conv<strides=[3,3]>(t#, w3)",
    "t# = ConvTranspose<strides=[2,2]>(v, w3) y = Conv<strides=[2,2]>(t#, w3)",
    "t# = ConvTranspose<strides=[3,3], pads=[1,1,1,1]>(v, w3) y = Conv<strides=[3,3]>(t#, w)",
    "t# = Mul(v, $) u# = Add(t#, $) y = Conv<pads=[1,1,1,1]>(u#, w3)",
    "t# = Pad(v, border, zero) y = Conv(t#, w3)",
    "t# = Pad(v, border, one) y = Conv(t#, w3)",
    "t# = Pad<mode=\"edge\">(v, border) y = Conv(t#, w3)",
    "t# = MatMul(v, wm) y = Mul(t#, $)",
    "t# = Conv<group=4>(v, wd, b) y = Sum(t#, v, $)",
    "t# = HardSwish(v) y = HardSigmoid<alpha=0.3, beta=0.1>(t#)",
    "t# = HardSigmoid<alpha=-0.3>(v) y = Mul(t#, v)",
    "t# = Conv(v, w, b) y = HardSigmoid(t#)",
    "n# = Neg(v) t# = Exp(n#) d# = Add(t#, one) y = Div(v, d#)",
    "n# = Neg(v) t# = Exp(n#) d# = Add(t#, two) y = Div(v, d#)",
    "z# = Div(v, root) t# = Erf(z#) g# = Add(t#, one) m# = Mul(v, g#) y = Mul(m#, half)",
    "z# = Div(v, root) t# = Erf(z#) g# = Add(t#, one) m# = Mul(v, g#) y = Mul(m#, $)",
    ("c# = Conv(v, w, b) z# = Div(c#, root) t# = Erf(z#) g# = Add(t#, one) m# = Mul(c#, g#) "
     "y = Mul(m#, half)"),
    "t# = ReduceMean<axes=[2,3]>(v) y = Mul(v, t#)",
    "t# = GlobalAveragePool(v) m# = Mul(v, t#) y = Add(v, m#)",
    "t# = GlobalAveragePool(v) m# = Mul(v, t#) y = Add(t#, m#)",
    "c# = Cast<to=11>(v) t# = ReduceMean<axes=[2,3]>(c#) f# = Cast<to=1>(t#) y = Add(v, f#)",
    ("m# = ReduceMean<axes=[-1]>(v) d# = Sub(v, m#) s# = Mul(d#, d#) t# = ReduceMean<axes=[3]>(s#) "
     "e# = Add(t#, half) q# = Sqrt(e#) n# = Div(d#, q#) g# = Mul(n#, $) y = Add(g#, $)"),
    ("m# = ReduceMean<axes=[2]>(v) d# = Sub(v, m#) s# = Pow(d#, two) t# = ReduceMean<axes=[3]>(s#) "
     "e# = Add(t#, half) q# = Sqrt(e#) y = Div(d#, q#)"),
    "t# = ReduceL2<axes=[1]>(v) c# = Clip(t#, tiny) y = Div(v, c#)",
    "t# = ReduceL2<axes=[1]>(v) c# = Clip(t#, two) y = Div(v, c#)",
    "t# = Add(v, mask) y = Softmax(t#)",
    "k# = Cast<to=1>(hidden) t# = Mul(k#, huge) s# = Sub(v, t#) y = Softmax(s#)",
    "t# = Where(hidden, low, v) y = Softmax(t#)",
    // With scores this close, the factor decides the probabilities.
    "s# = Mul(x, slight) t# = Mul(s#, huge) r# = Softmax(t#) y = Add(r#, v)",
    "s# = Mul(x, slight) u# = Mul(s#, low) t# = Add(v, u#) y = Softmax(t#)",
    "t# = Add(v, mask) u# = Mul(t#, slight) y = Softmax(u#)",
    "t# = Add(v, ramp) y = Softmax(t#)",
};

constexpr const char* kPropertySignature = R"(
    (float[1,4,4,4] x, float[4,4,1,1] w, float[4,4,3,3] w3, float[4,1,1,1] wd, float[4,4] wm,
     float[4] b, float[4] p, float[4,1,1] pc, float[1,1,1,1] p1, float[4,4] p2) => ({})
    <float zero = {{0}}, float one = {{1}}, float two = {{2}}, float half = {{0.5}},
     float root = {{1.4142135}}, float tiny = {{1e-12}}, float slight = {{1e-4}},
     float huge = {{20000}}, float low = {{-10000}}, float[4] mask = {{0, -10000, 0, -10000}},
     float[4] ramp = {{-10000, -20000, -30000, -40000}}, bool[4] hidden = {{0, 1, 0, 0}},
     int64[8] border = {{0, 0, 1, 1, 0, 0, 1, 1}}> {{ v0 = Conv(x, w) {} r = Conv(v{}, w, b) }})";

std::string random_rewritable_graph(std::mt19937& random) {
  const std::vector<std::string> constants{"half", "two", "p", "pc", "p1", "p2"};
  const size_t count = 1 + random() % 3;
  std::string body;
  std::string outputs = "float[] r";
  for (size_t i = 0; i < count; ++i) {
    const std::string piece = " " + kPieces[random() % kPieces.size()] + " ";
    for (size_t at = 1; at + 1 < piece.size(); ++at) {
      const char c = piece[at];
      const bool is_word = std::isalnum(piece[at - 1]) == 0 && std::isalnum(piece[at + 1]) == 0;
      body += c == '#'              ? std::to_string(i)
              : c == '$'            ? constants[random() % constants.size()]
              : c == 'v' && is_word ? fmt::format("v{}", i)
              : c == 'y' && is_word ? fmt::format("v{}", i + 1)
                                    : std::string(1, c);
    }
    body += " ";
    if (random() % 4 == 0 && !piece.contains("to=11")) outputs += fmt::format(", float[] t{}", i);
  }
  return fmt::format(kPropertySignature, outputs, body, count);
}

TEST(Rewrites, NoneChangesWhatARandomGraphComputes) {
  std::mt19937 random(11);
  std::set<std::string_view> at_work;
  std::set<std::string_view> all;
  for (int trial = 0; trial < 150; ++trial) {
    const std::string text = random_rewritable_graph(random);
    SCOPED_TRACE(text.substr(text.find("v0")));
    const Model model = make_model(text, 17);
    const Model prepared = prepare(model, test_runtime());
    for (const std::span<const Rewrite> list :
         {integer_rewrites(), respelling_integer_rewrites(), convolving_integer_rewrites(),
          pointwise_fusion_rewrites(), every_operator_rewrites()}) {
      Model result = prepared;
      for (const Rewrite& rewrite : list) {
        const Model before = result;
        result = apply_rewrites(std::move(result), {&rewrite, 1});
        all.insert(rewrite.name);
        if (!std::ranges::equal(before.graph.nodes, result.graph.nodes, {}, &Node::inputs,
                                &Node::inputs) ||
            operators_of(before) != operators_of(result))
          at_work.insert(rewrite.name);
      }
      check_model(result);
      EXPECT_GT(sqnr_between(model, result), 80);
    }
  }
  EXPECT_EQ(at_work, all);
}

/// The largest magnitude among the constants, once the masks are bounded.
float largest_after_bounding(const std::string& body) {
  const Model model = make_model(fmt::format(
      R"((float[4,4] x, float[4,4] w, int64[4] keep, float[4] attention_mask, float[4] soft)
      => (float[] r) <float one = {{1}}, float low = {{-3e38}}, float huge = {{20000}},
      float[4] mask = {{0, -1e4, 0, -1e9}}, float[4] prizes = {{0, 1e4, 2e4, 0}},
      float[4] slope = {{0, -5e3, -1e4, -2e4}}> {{ s = MatMul(x, w) k = Cast<to=1>(keep) {} }})",
      body));
  float largest = 0;
  for (const auto& [name, tensor] :
       prepare_for_every_operator(prepare(model, test_runtime())).constants) {
    for (const float value : tensor.values<float>()) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

TEST(BoundMasks, BoundsMasksInTheirUsualSpellings) {
  for (const char* body :
       {"i = Sub(one, k) m = Mul(i, low) a = Add(s, m) r = Softmax(a)",
        "i = Sub(one, attention_mask) m = Mul(low, i) a = Add(m, s) r = Softmax(a)",
        "i = Sub(k, one) m = Mul(i, huge) a = Add(s, m) r = Softmax(a)",
        "m = Mul(k, huge) n = Sub(m, huge) a = Add(s, n) r = Softmax(a)",
        "i = Sub(one, k) c = Cast<to=9>(i) m = Where(c, low, i) a = Add(s, m) r = Softmax(a)",
        "c = Cast<to=9>(keep) h = Where(c, s, low) a = Add(h, mask) r = Softmax(a)",
        ("z = Shape(soft) f = ConstantOfShape<value=float[1]{-1e9}>(z) m = Mul(f, k) a = Add(s, m) "
         "r = Softmax(a)")})
    EXPECT_EQ(largest_after_bounding(body), 1000) << body;
}

TEST(BoundMasks, LeavesOtherHugeConstants) {
  for (const char* body :
       {"a = Mul(x, huge) r = Softmax(a)", "m = Mul(soft, huge) a = Sub(s, m) r = Softmax(a)",
        "a = Add(s, prizes) r = Softmax(a)", "a = Add(s, slope) r = Softmax(a)",
        "a = Add(s, mask) q = Softmax(a) r = Add(q, a)",
        "m = Mul(k, low) e = Equal(m, s) a = Where(e, s, m) r = Softmax(a)"})
    EXPECT_GE(largest_after_bounding(body), 20000) << body;
}

TEST(FoldIntoProducers, LeavesFactorsThatAWeightsScalesCouldNotFollow) {
  const auto prepared = [](const char* body) {
    const Model model = make_model(fmt::format(
        R"((float[1,4,5,5] x, float[4,2,3,3] w, float[4,4,1,1] w2, float[4] p, float[1] p1)
        => (float[] r) {{ h = ConvTranspose<group=2>(x, w) {} r = Conv(n, w2) }})",
        body));
    return operators_of(prepare(model, test_runtime()));
  };
  EXPECT_EQ(prepared("n = BatchNormalization(h, p, p, p, p)"),
            "ConvTranspose BatchNormalization Conv");
  EXPECT_EQ(prepared("n = Mul(h, p1)"), "ConvTranspose Conv");
}

}  // namespace
}  // namespace onnxq

// The numerics behind fused and rotated decoders.
#include <gtest/gtest.h>

#include "core/derived.h"
#include "core/spill.h"
#include "models.h"
#include "numerics/rotation.h"
#include "observe/gradient_rules.h"
#include "observe/sensitivities.h"
#include "runtime/derivation_nodes.h"
#include "runtime/piecewise_timing.h"

namespace onnxq {
namespace {

Eigen::MatrixXf matrix_of(const Tensor& tensor) {
  return Eigen::Map<const Eigen::MatrixXf>(tensor.values<float>().data(), tensor.shape[1],
                                           tensor.shape[0])
      .transpose();
}

TEST(Rotations, AreOrthogonalAndSpreadEachEntryAtAnySize) {
  for (const int size : {1, 2, 7, 24, 64, 96, 576}) {
    const Eigen::MatrixXf turn = matrix_of(rotation_matrix(size));
    EXPECT_TRUE((turn * turn.transpose()).isIdentity(1e-4F)) << size;
    EXPECT_LE(turn.cwiseAbs().maxCoeff(), 1.42 / std::sqrt(size)) << size;
  }
}

TEST(Rotations, TurnOnlyTheirRunsAlongEitherAxisOnAnyThreads) {
  std::mt19937 random(3);
  const Tensor weight = random_tensor({70, 40}, random);
  const Runs runs{4, 24, 12};
  Eigen::MatrixXf wanted = matrix_of(weight);
  for (const int start : {4, 16}) wanted.middleCols(start, 12) *= matrix_of(rotation_matrix(12));
  EXPECT_TRUE(matrix_of(rotated(weight, 1, runs)).isApprox(wanted, 1e-5F));
  EXPECT_TRUE(matrix_of(rotated(transposed(weight), 0, runs)).isApprox(wanted.transpose(), 1e-5F));
  EXPECT_TRUE(is_identical(rotated(weight, 1, runs, 3), rotated(weight, 1, runs)));
}

TEST(Rotations, KeptAsFloat16LoseLittleInVectorsOfAnySize) {
  std::mt19937 random(4);
  std::vector<float> sizes(70, 1e-12F);
  sizes[1] = 1e9F;
  sizes[2] = 0;
  const Tensor weight = compute({random_tensor({70, 64}, random), {sizes}});
  for (const int axis : {0, 1}) {
    const Tensor given = axis == 1 ? weight : transposed(weight);
    const auto turned = [&](DataType type) {
      const Tensor result = rotated(given, axis, {0, 64, 64}, 2, type);
      return matrix_of(axis == 1 ? result : transposed(result)).cast<double>().eval();
    };
    const Eigen::MatrixXd exact = turned(DataType::float32);
    const Eigen::ArrayXd errors = (turned(DataType::float16) - exact).rowwise().norm();
    EXPECT_TRUE((errors <= 4e-4 * exact.rowwise().norm().array()).all());
  }
}

TEST(DerivedWeights, GiveTheSameResultsAndGradientsAsStoredOnes) {
  std::mt19937 random(5);
  // Untouched memory that uses up what may stay there.
  std::vector<Tensor> ballast;
  for (const int64_t size : {10'000'000, 300'000}) {
    while (may_stay_in_memory(size))
      ballast.push_back(stowed(allocate_tensor(DataType::uint8, {size}).tensor));
  }
  Model stored = make_model(R"((float[3,300] x, float[300,300] wa, float[300,300] we,
    float[300,300] wy, float[300,300] wz) => (float[] y, float[] z) <int64[2] ids = {7, -1}> {
    a = MatMul(x, wa) e = Gather(we, ids) y = MatMul(e, wy) z = Gemm<transB=1>(a, wz) })");
  Model lazy = stored;
  const auto factors = [&] {
    return std::vector(std::from_range, random_tensor({300}, random).values<float>());
  };
  for (const char* name : {"wa", "we", "wy", "wz"}) {
    const Tensor inner = derived({convert(stored.constants[name], DataType::float16), {factors()}});
    lazy.constants[name] = derived({inner, {factors(), factors()}});
    ASSERT_NE(derivation_of(lazy.constants[name]), nullptr);
    stored.constants[name] = computed(lazy.constants[name]);
  }
  const Model spelled = with_derivations_as_nodes(lazy, 0).value();
  EXPECT_GT(sqnr_between(stored, spelled), 100);
  // Listed beside their readers, all weights would be computed before the first layer runs.
  EXPECT_TRUE(operators_of(spelled).starts_with("Cast Cast Cast Mul Mul Mul MatMul"));

  const auto gain_at_first_layer = [&](const Model& model) {
    return measure_sensitivities(test_runtime(), *cpu_device(test_runtime()), model, {},
                                 TaskName::none, *random_samples(model, 1))
        .nodes.at(model.graph.nodes.front().name)
        .relative;
  };
  EXPECT_NEAR(gain_at_first_layer(lazy) / gain_at_first_layer(stored), 1, 1e-3);
}

TEST(PiecewiseTiming, CarriesTensorsAndFoldedWeightsFromPieceToPiece) {
  const Model model = make_model(R"((float[1,8] x, float[8,8] w) => (float[1,8] y) {
    t = Transpose(w) a = MatMul(x, t) b = MatMul(a, t) y = Add(b, x) })",
                                 17);
  const Sample sample = random_samples(model, 1)->load(0);
  const std::vector<double> times =
      time_in_pieces(test_runtime(), model, std::array{sample, sample}, 1);
  ASSERT_EQ(times.size(), 2);
  EXPECT_GT(times[1], 0);
}

}  // namespace
}  // namespace onnxq

// The numerics behind fused and rotated decoders.
#include <gtest/gtest.h>

#include "core/derived.h"
#include "models.h"
#include "numerics/rotation.h"
#include "observe/gradient_rules.h"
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

/// Listed beside their readers, all of them would be computed before the first layer runs.
TEST(DerivedWeights, AreListedBeforeEveryLayer) {
  Model model = make_model(R"((float[1,8] x, float[8,8] v, float[8,8] w) => (float[] y) {
    a = MatMul(x, v) y = MatMul(a, w) })");
  for (const char* name : {"v", "w"})
    model.constants[name] = derived({{DataType::float16, {16384, 16384}}});
  EXPECT_EQ(operators_of(with_derivations_as_nodes(model).value()), "Cast Cast MatMul MatMul");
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

#include "numerics/rotation.h"

#include <Eigen/Core>
#include <numbers>
#include <random>

#include "core/derived.h"
#include "core/parallel.h"

namespace onnxq {
namespace {

class Rotation {
 public:
  explicit Rotation(Eigen::Index size)
      : block_(size & -size), signs_(size), hartley_(size / block_, size / block_) {
    std::mt19937 random(static_cast<uint32_t>(size));
    for (float& sign : signs_)
      sign = (random() % 2 == 0 ? 1.0F : -1.0F) / std::sqrt(static_cast<float>(size));
    const Eigen::Index blocks = hartley_.rows();
    for (Eigen::Index i = 0; i < hartley_.size(); ++i) {
      const Eigen::Index turns = i / blocks * (i % blocks);  // The column times the row.
      const double angle =
          2 * std::numbers::pi * static_cast<double>(turns) / static_cast<double>(blocks);
      hartley_(i) = static_cast<float>(std::cos(angle) + std::sin(angle));
    }
  }

  /// Each row is a vector.
  void apply(Eigen::MatrixXf& rows) const {
    rows *= signs_.asDiagonal();
    Eigen::MatrixXf difference;
    for (Eigen::Index half = 1; half < block_; half *= 2) {
      for (Eigen::Index start = 0; start < rows.cols(); start += 2 * half) {
        difference = rows.middleCols(start, half) - rows.middleCols(start + half, half);
        rows.middleCols(start, half) += rows.middleCols(start + half, half);
        rows.middleCols(start + half, half) = difference;
      }
    }
    if (hartley_.size() == 1) return;
    Eigen::Map<Eigen::MatrixXf> by_block(rows.data(), rows.rows() * block_, hartley_.rows());
    by_block = (by_block * hartley_).eval();
  }

 private:
  Eigen::Index block_;
  Eigen::VectorXf signs_;  // With the factor that keeps lengths.
  Eigen::MatrixXf hartley_;
};

}  // namespace

Tensor rotated(const Tensor& matrix, int axis, Runs runs, int threads) {
  const TensorBuffer buffer = allocate_tensor(DataType::float32, matrix.shape);
  for_each_band(matrix, [&](const Tensor& band, size_t first_row) {
    std::ranges::copy(band.values<float>(), &buffer.values<float>()[first_row * matrix.shape[1]]);
  });
  Eigen::Map<Eigen::MatrixXf> transpose(buffer.values<float>().data(), matrix.shape[1],
                                        matrix.shape[0]);
  const auto size = static_cast<Eigen::Index>(runs.size);
  const Rotation rotation(size);
  constexpr Eigen::Index kVectors = 32;  // They stay in cache.
  const Eigen::Index vectors = matrix.shape[1 - axis];
  parallel_for((vectors + kVectors - 1) / kVectors, threads, [&](size_t job) {
    const Eigen::Index first = static_cast<Eigen::Index>(job) * kVectors;
    const Eigen::Index count = std::min(kVectors, vectors - first);
    const auto turn = [&](auto part) {
      Eigen::MatrixXf rows = part;
      rotation.apply(rows);
      part = rows;
    };
    for (size_t run = runs.first; run < runs.first + runs.count; run += runs.size) {
      const auto start = static_cast<Eigen::Index>(run);
      if (axis == 0) turn(transpose.block(first, start, count, size));
      if (axis == 1) turn(transpose.transpose().block(first, start, count, size));
    }
  });
  return buffer.tensor;
}

Tensor rotation_matrix(size_t size) {
  std::vector<float> identity(size * size);
  for (size_t i = 0; i < size; ++i) identity[i * size + i] = 1;
  const auto side = static_cast<int64_t>(size);
  return rotated(make_tensor({side, side}, std::move(identity)), 1, {0, size, size});
}

}  // namespace onnxq

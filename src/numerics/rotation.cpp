#include "numerics/rotation.h"

#include <Eigen/Core>
#include <numbers>
#include <random>

#include "core/derived.h"
#include "core/parallel.h"
#include "core/spill.h"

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

template <class T>
using RowMajor = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Some of a matrix's vectors along `axis`, as rows.
Eigen::MatrixXf read_vectors(const Tensor& matrix, int axis, Eigen::Index first,
                             Eigen::Index count) {
  const Tensor part = sliced(matrix, 1 - axis, first, count);
  const Eigen::Map<const RowMajor<float>> values(part.values<float>().data(), part.shape[0],
                                                 part.shape[1]);
  return axis == 1 ? Eigen::MatrixXf(values) : Eigen::MatrixXf(values.transpose());
}

template <class T>
void write_vectors(const Eigen::MatrixXf& rows, int axis, Eigen::Index first,
                   const TensorBuffer& buffer) {
  const Shape& shape = buffer.tensor.shape;
  Eigen::Map<RowMajor<T>> values(buffer.values<T>().data(), shape[0], shape[1]);
  if (axis == 1) values.middleRows(first, rows.rows()) = rows.cast<T>();
  if (axis == 0) values.middleCols(first, rows.rows()) = rows.transpose().cast<T>();
}

}  // namespace

Tensor rotated(const Tensor& matrix, int axis, Runs runs, int threads, DataType kept_as) {
  const TensorBuffer buffer = allocate_tensor(kept_as, matrix.shape);
  const auto size = static_cast<Eigen::Index>(runs.size);
  const Rotation rotation(size);
  constexpr Eigen::Index kVectors = 32;  // They stay in cache.
  const Eigen::Index vectors = matrix.shape[1 - axis];
  std::vector<float> factors(vectors);
  parallel_for((vectors + kVectors - 1) / kVectors, threads, [&](size_t job) {
    const Eigen::Index first = static_cast<Eigen::Index>(job) * kVectors;
    Eigen::MatrixXf rows = read_vectors(matrix, axis, first, std::min(kVectors, vectors - first));
    for (size_t run = runs.first; run < runs.first + runs.count; run += runs.size) {
      Eigen::MatrixXf part = rows.middleCols(static_cast<Eigen::Index>(run), size);
      rotation.apply(part);
      rows.middleCols(static_cast<Eigen::Index>(run), size) = part;
    }
    if (kept_as == DataType::float32) return write_vectors<float>(rows, axis, first, buffer);
    Eigen::Map<Eigen::VectorXf> largest(&factors[first], rows.rows());
    largest = rows.cwiseAbs().rowwise().maxCoeff().cwiseMax(std::numeric_limits<float>::min());
    write_vectors<Eigen::half>(largest.cwiseInverse().asDiagonal() * rows, axis, first, buffer);
  });
  if (kept_as == DataType::float32) return buffer.tensor;
  Derivation widened{stowed(buffer.tensor)};
  widened.factors[1 - axis] = std::move(factors);
  return derived(std::move(widened));
}

Tensor identity_matrix(size_t size) {
  std::vector<float> identity(size * size);
  for (size_t i = 0; i < size; ++i) identity[i * size + i] = 1;
  const auto side = static_cast<int64_t>(size);
  return make_tensor({side, side}, std::move(identity));
}

Tensor rotation_matrix(size_t size) { return rotated(identity_matrix(size), 1, {0, size, size}); }

}  // namespace onnxq

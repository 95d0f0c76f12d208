#include "fit/moments.h"

#include "core/parallel.h"
#include "graph/io.h"
#include "numerics/range.h"

namespace onnxq {
namespace {

/// A row-major [inputs, rows] tensor is a column-major matrix with a column for each input.
Eigen::Map<const Eigen::MatrixXf> as_matrix(const Tensor& patches) {
  return {patches.values<float>().data(), patches.shape[1], patches.shape[0]};
}

/// Column by column, since Eigen's `colwise` would walk across them.
Eigen::VectorXd input_means(const Tensor& patches) {
  Eigen::VectorXd means(patches.shape[0]);
  for (Eigen::Index input = 0; input < means.size(); ++input)
    means(input) = as_matrix(patches).col(input).mean();
  return means;
}

/// The inputs from `first` on of all samples' patches, joined.
TensorBuffer join_patches(std::span<const Tensor> parts, const std::vector<SampleMeans>& means,
                          size_t first, size_t width, int64_t rows) {
  const TensorBuffer all = allocate_tensor(DataType::float32, {static_cast<int64_t>(width), rows});
  float* to = all.values<float>().data();
  for (size_t input = first; input < first + width; ++input) {
    for (size_t i = 0; i < parts.size(); ++i) {
      const auto count = static_cast<size_t>(means[i].rows);
      if (count > 0) to = std::copy_n(parts[i].values<float>().data() + input * count, count, to);
    }
  }
  return all;
}

Runtime on_cpu(Runtime runtime) {
  runtime.provider.clear();
  runtime.monitor = {};
  return runtime;
}

}  // namespace

Multiplier::Multiplier(const Runtime& runtime)
    : session_(on_cpu(runtime), parse_model(R"(<ir_version: 7, opset_import: ["" : 13]>
        product (float[m, r] a, float[n, r] b) => (float[n, m] y) { y = Gemm<transB = 1>(b, a) })")) {
}

Eigen::MatrixXd Multiplier::sum_of_products(const Tensor& a, const Tensor& b) const {
  return as_matrix(session_.run({{"a", a}, {"b", b}}).front()).cast<double>();
}

double Moments::rows() const {
  double total = 0;
  for (const SampleMeans& sample : samples) total += sample.rows;
  return total;
}

Moments make_moments(const Layer& layer, size_t widest, bool may_refit) {
  Moments moments;
  const size_t inputs = layer.weight.size() / layer.out_channels;
  const size_t count = (inputs + widest - 1) / widest;
  for (size_t group = 0; group < layer.groups; ++group) {
    for (size_t i = 0; i < count; ++i) {
      const size_t first = i * inputs / count;
      const size_t width = (i + 1) * inputs / count - first;
      const Eigen::MatrixXd zeros =
          Eigen::MatrixXd::Zero(static_cast<Eigen::Index>(width), static_cast<Eigen::Index>(width));
      moments.blocks.push_back(
          {group, first, width, zeros, may_refit && count == 1 ? zeros : Eigen::MatrixXd()});
    }
  }
  return moments;
}

void add_rows(Moments& moments, std::span<const Tensor> quantized, std::span<const Tensor> exact,
              const Multiplier& multiplier, int threads) {
  std::vector<SampleMeans> means(quantized.size());
  parallel_for(means.size(), threads, [&](size_t i) {
    if (exact[i].size() == 0 || measure_ranges(quantized[i]).has_extremes ||
        measure_ranges(exact[i]).has_extremes)
      return;
    means[i] = {input_means(quantized[i]), input_means(exact[i]),
                static_cast<double>(exact[i].shape[1])};
  });
  Eigen::Index rows = 0;
  for (const SampleMeans& sample : means) {
    rows += static_cast<Eigen::Index>(sample.rows);
    if (sample.rows > 0) moments.samples.push_back(sample);
  }
  if (rows == 0) return;
  const InputBlock& last = moments.blocks.back();
  const size_t inputs_per_group = last.first + last.width;
  parallel_for(moments.blocks.size(), threads, [&](size_t index) {
    InputBlock& block = moments.blocks[index];
    const size_t first = block.group * inputs_per_group + block.first;
    const Tensor seen = join_patches(quantized, means, first, block.width, rows).tensor;
    block.products += multiplier.sum_of_products(seen, seen);
    if (block.drift.size() == 0) return;
    const TensorBuffer drift = join_patches(exact, means, first, block.width, rows);
    Eigen::Map<Eigen::MatrixXf>(drift.values<float>().data(), rows, seen.shape[0]) -=
        as_matrix(seen);
    block.drift += multiplier.sum_of_products(seen, drift.tensor);
  });
}

void keep_rows(Moments& moments, std::span<const Tensor> quantized, std::span<const Tensor> exact) {
  constexpr Eigen::Index kKept = 384;
  const auto total = static_cast<Eigen::Index>(moments.rows());
  if (total < kKept || moments.samples.size() != quantized.size()) return;
  moments.some_quantized.resize(quantized[0].shape[0], kKept);
  moments.some_exact.resizeLike(moments.some_quantized);
  size_t sample = 0;
  Eigen::Index before = 0;
  for (Eigen::Index i = 0; i < kKept; ++i) {
    const Eigen::Index row = i * total / kKept;
    while (row >= before + quantized[sample].shape[1]) before += quantized[sample++].shape[1];
    moments.some_quantized.col(i) = as_matrix(quantized[sample]).row(row - before);
    moments.some_exact.col(i) = as_matrix(exact[sample]).row(row - before);
  }
}

}  // namespace onnxq

#include "fit/solve_inputs.h"

#include <limits>
#include <numeric>

#include "core/parallel.h"

namespace onnxq {
namespace {

/// Adds a share of each diagonal entry, so that an input keeps its own scale however faint it is,
/// and a share of the median one, since an input that was faint on the samples may not stay so.
/// Where rounding errors leave the matrix indefinite all the same, the share grows. So does an
/// allowance for the error of the float32 `mean`, which is all that a constant input leaves.
std::optional<Eigen::MatrixXd> damped_factor(Eigen::MatrixXd covariance,
                                             const Eigen::VectorXd& mean, double share,
                                             const Device& device) {
  const double rounding = std::numeric_limits<float>::epsilon() * mean.squaredNorm();
  const Eigen::VectorXd variances = covariance.diagonal().cwiseMax(0);
  // The inputs come sorted by their variance.
  const double floor = kPolicy.damping_of_faint * variances(variances.size() / 2);
  for (const double growth : {1.0, 10.0, 1000.0}) {
    covariance.diagonal() = variances.array() + floor + (growth - 1) * rounding +
                            growth * share * (variances.array() + 1e-3 * variances.mean() + 1e-20);
    std::optional<Eigen::MatrixXd> lower = device.cholesky(covariance);
    if (lower && lower->cast<float>().allFinite()) return lower;
  }
  return std::nullopt;
}

BlockSolution solve_block(const InputBlock& block, const Eigen::VectorXd& mean,
                          const Eigen::VectorXd& mean_drift, double rows, const Device& device) {
  BlockSolution solution{.order = std::vector<Eigen::Index>(block.width)};
  std::vector<Eigen::Index>& order = solution.order;
  std::iota(order.begin(), order.end(), 0);  // NOLINT: libc++ lacks ranges::iota.
  const Eigen::MatrixXd covariance = block.products / rows - mean.lazyProduct(mean.transpose());
  std::optional<Eigen::MatrixXd> lower;
  if (covariance.allFinite()) {
    std::ranges::stable_sort(order, {}, [&](Eigen::Index i) { return covariance(i, i); });
    // The fewer rows there are for each input, the more of what they show is chance.
    lower = damped_factor(covariance(order, order), mean,
                          kPolicy.damping + static_cast<double>(block.width) / rows, device);
  }
  solution.has_failed = !lower;
  solution.lower =
      lower.value_or(Eigen::MatrixXd::Identity(block.width, block.width)).cast<float>();
  if (!lower || block.drift.size() == 0 || !suffices_to_refit(rows, block.width)) return solution;
  const Eigen::MatrixXd drift = block.drift / rows - mean.lazyProduct(mean_drift.transpose());
  Eigen::MatrixXd refit = drift(order, Eigen::placeholders::all);
  lower->triangularView<Eigen::Lower>().solveInPlace(refit);
  lower->transpose().triangularView<Eigen::Upper>().solveInPlace(refit);
  if (!refit.cast<float>().allFinite()) return solution;
  solution.refit.resize(block.width, block.width);
  solution.refit(Eigen::placeholders::all, order) = refit.transpose().cast<float>();
  return solution;
}

}  // namespace

InputSummary solve_inputs(Moments moments, bool has_bias, const Device& device, int threads) {
  if (moments.samples.empty()) return {};
  Eigen::VectorXd mean = Eigen::VectorXd::Zero(moments.samples.front().exact.size());
  Eigen::VectorXd mean_drift = mean;
  const double rows = moments.rows();
  // A bias takes care of the mean, so the weights need only follow what varies.
  for (const SampleMeans& sample :
       has_bias ? std::span(moments.samples) : std::span<const SampleMeans>()) {
    mean += sample.quantized.cast<double>() * (sample.rows / rows);
    mean_drift += (sample.exact - sample.quantized).cast<double>() * (sample.rows / rows);
  }
  std::vector<BlockSolution> solutions(moments.blocks.size());
  parallel_for(solutions.size(), threads, [&](size_t i) {
    InputBlock& block = moments.blocks[i];
    const Eigen::Index first =
        static_cast<Eigen::Index>(block.group) * moments.inputs + block.first;
    solutions[i] = solve_block(block, mean.segment(first, block.width),
                               mean_drift.segment(first, block.width), rows, device);
    block.products = block.drift = {};
  });
  return {std::move(moments), std::move(solutions)};
}

}  // namespace onnxq

// What all outputs of a layer have in common, even those of several layers: a least-squares refit
// (as in Qronos, Zhang et al., 2025), and the factors by which rounding makes up for its own
// errors.
#pragma once

#include "fit/moments.h"
#include "policy/policy.h"

namespace onnxq {

struct BlockSolution {
  /// The refitted weights are W + W * refit, with W as [outputs, inputs]. Empty without a refit.
  Eigen::MatrixXf refit;
  /// The order in which the inputs are rounded, from last to first, and the Cholesky factor of
  /// their covariance in that order. The strongest goes first, while most others can still make up
  /// for it.
  std::vector<Eigen::Index> order;
  Eigen::MatrixXf lower;
  /// No damping made the covariance factorable, so each weight gets its nearest code.
  bool has_failed = false;
};

struct InputSummary {
  Moments moments;
  std::vector<BlockSolution> solutions;  ///< One for each block; none if no sample reached them.
};

constexpr bool suffices_to_refit(double rows, Eigen::Index inputs) {
  return rows >= kPolicy.rows_to_refit * static_cast<double>(inputs);
}

InputSummary solve_inputs(Moments moments, bool has_bias, const Device& device, int threads);

}  // namespace onnxq

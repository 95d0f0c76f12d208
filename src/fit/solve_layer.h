// One layer's weights and bias from the moments of its input: a least-squares refit (as in Qronos,
// Zhang et al., 2025), then rounding that makes up for its own errors (GPTQ, Frantar et al., 2023).
#pragma once

#include "fit/moments.h"
#include "numerics/encoding.h"

namespace onnxq {

/// What all outputs have in common for one block of inputs, even those of several layers.
struct BlockSolution {
  /// The refitted weights are W + refit * W, with W as [inputs, outputs]. Empty without a refit.
  Eigen::MatrixXf refit;
  /// The order in which the inputs are rounded, from last to first, and the Cholesky factor of
  /// their covariance in that order. The strongest goes first, while most others can still make up
  /// for it.
  std::vector<Eigen::Index> order;
  Eigen::MatrixXf lower;
};

/// With fewer rows, a refit would learn the samples by heart.
constexpr bool suffices_to_refit(double rows, size_t inputs) {
  return rows >= 8 * static_cast<double>(inputs);
}

/// One for each block of `moments`, which must hold a sample.
std::vector<BlockSolution> solve_inputs(const Moments& moments, bool has_bias, int threads);

struct FittedLayer {
  Tensor weight;             ///< On the grid of `encoding`.
  Encoding encoding;         ///< As given, but that blocks get the ranges with the least error.
  std::vector<float> shift;  ///< What to add to the float layer's bias.
};

FittedLayer solve_layer(const Layer& layer, const Encoding& encoding, const Moments& moments,
                        std::span<const BlockSolution> solutions, bool has_bias,
                        const Multiplier& multiplier, int threads);

}  // namespace onnxq

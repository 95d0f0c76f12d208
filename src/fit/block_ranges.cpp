#include "fit/block_ranges.h"

namespace onnxq {
namespace {

using Eigen::ArrayXf;

ArrayXf rounding_errors(const MatrixView& weights, const float* importance, const Grids& grids,
                        Codes codes) {
  const ArrayXf inverse = grids.scales.inverse();
  const ArrayXf lowest = static_cast<float>(codes.lowest) - grids.zero_points;
  const ArrayXf highest = static_cast<float>(codes.highest) - grids.zero_points;
  ArrayXf errors = ArrayXf::Zero(weights.rows());
  for (Eigen::Index input = 0; input < weights.cols(); ++input) {
    const auto column = weights.col(input).array();
    errors += importance[input] *
              ((column * inverse).rint().max(lowest).min(highest) * grids.scales - column).square();
  }
  return errors;
}

}  // namespace

Grids search_grids(const MatrixView& weights, const float* importance, const Grids& start,
                   Codes codes, bool is_symmetric) {
  constexpr int kScales = 11;
  const auto lowest = static_cast<float>(codes.lowest);
  const auto highest = static_cast<float>(codes.highest);
  const ArrayXf centres =
      (weights.array().rowwise().minCoeff().min(0) + weights.array().rowwise().maxCoeff().max(0)) /
      2;
  Grids best = start;
  ArrayXf least = rounding_errors(weights, importance, best, codes);
  for (int step = 0; step < kScales; ++step) {
    Grids tried{start.scales * (1.04F - 0.03F * static_cast<float>(step)), start.zero_points};
    // The zero point that would centre the codes on the weights lies between two whole ones.
    const ArrayXf below = ((lowest + highest) / 2 - centres / tried.scales).floor();
    for (int side = 0; side < (is_symmetric ? 1 : 2); ++side) {
      if (!is_symmetric)
        tried.zero_points = (below + static_cast<float>(side)).max(lowest).min(highest);
      const ArrayXf errors = rounding_errors(weights, importance, tried, codes);
      best.scales = (errors < least).select(tried.scales, best.scales);
      best.zero_points = (errors < least).select(tried.zero_points, best.zero_points);
      least = (errors < least).select(errors, least);
    }
  }
  return best;
}

}  // namespace onnxq

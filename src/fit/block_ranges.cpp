#include "fit/block_ranges.h"

#include <Eigen/Core>

#include "core/parallel.h"

namespace onnxq {
namespace {

using Eigen::ArrayXf;
using Eigen::ArrayXXf;

/// A scale and a zero point for each output.
struct Grids {
  ArrayXf scales;
  ArrayXf zero_points;
};

ArrayXf rounding_errors(const ArrayXXf& weights, const float* importance, const Grids& grids,
                        Codes codes) {
  const ArrayXf inverse = grids.scales.inverse();
  const ArrayXf lowest = static_cast<float>(codes.lowest) - grids.zero_points;
  const ArrayXf highest = static_cast<float>(codes.highest) - grids.zero_points;
  ArrayXf errors = ArrayXf::Zero(weights.rows());
  for (Eigen::Index input = 0; input < weights.cols(); ++input) {
    const auto column = weights.col(input);
    errors += importance[input] *
              ((column * inverse).rint().max(lowest).min(highest) * grids.scales - column).square();
  }
  return errors;
}

/// `weights` is one block of inputs, as [outputs, inputs], and `start` spans their whole range.
Grids search_grids(const ArrayXXf& weights, const float* importance, const Grids& start,
                   Codes codes, bool is_symmetric) {
  constexpr int kScales = 11;
  const auto lowest = static_cast<float>(codes.lowest);
  const auto highest = static_cast<float>(codes.highest);
  const ArrayXf centres =
      (weights.rowwise().minCoeff().min(0) + weights.rowwise().maxCoeff().max(0)) / 2;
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

}  // namespace

void search_block_ranges(const Layer& layer, std::span<const float> importance, int threads,
                         Encoding& encoding) {
  const auto outputs = static_cast<Eigen::Index>(layer.out_channels);
  const auto inputs = static_cast<Eigen::Index>(layer.in_channels);
  const Eigen::Index blocks = std::ssize(encoding.scales) / outputs;
  // Views as [outputs, inputs] and [outputs, blocks], whichever way the weight is stored.
  using Strides = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  const auto strides = [&](Eigen::Index columns) {
    return layer.inputs_first ? Strides(outputs, 1) : Strides(1, columns);
  };
  const Eigen::Map<const ArrayXXf, 0, Strides> weights(layer.weight.values<float>().data(), outputs,
                                                       inputs, strides(inputs));
  Eigen::Map<ArrayXXf, 0, Strides> scales(encoding.scales.data(), outputs, blocks, strides(blocks));
  Eigen::Map<Eigen::ArrayXXi, 0, Strides> zero_points(encoding.zero_points.data(), outputs, blocks,
                                                      strides(blocks));
  const bool is_symmetric = zero_points.minCoeff() == zero_points.maxCoeff();
  parallel_for(blocks, threads, [&](size_t index) {
    const auto block = static_cast<Eigen::Index>(index);
    const Eigen::Index first = block * encoding.block_size;
    const Grids best = search_grids(
        weights.middleCols(first, std::min<Eigen::Index>(encoding.block_size, inputs - first)),
        &importance[first], {scales.col(block), zero_points.col(block).cast<float>()},
        encoding.codes, is_symmetric);
    scales.col(block) = best.scales;
    zero_points.col(block) = best.zero_points.cast<int>();
  });
}

}  // namespace onnxq

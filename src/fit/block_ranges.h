// With 16 codes, a block does better to clip its extremes a little and take finer steps.
#pragma once

#include "compute/device.h"
#include "numerics/encoding.h"

namespace onnxq {

/// A scale and a zero point for each output.
struct Grids {
  Eigen::ArrayXf scales;
  Eigen::ArrayXf zero_points;
};

/// Those with the least squared error, in which each input counts by its `importance`. `weights` is
/// one block of inputs, as [outputs, inputs], and `start` spans their whole range.
Grids search_grids(const MatrixView& weights, const float* importance, const Grids& start,
                   Codes codes, bool is_symmetric);

}  // namespace onnxq

// The vectors that a layer multiplies its weights with.
#pragma once

#include <Eigen/Core>

#include "graph/layer.h"

namespace onnxq {

/// Which of a layer's positions to take from one sample.
struct PatchChoice {
  size_t most = 0;
  /// Where there are more than that, each sample gives others. The same number gives the same.
  size_t sample = 0;
  std::vector<bool> real;  ///< If not empty, the positions that are not padding.
};

/// A row for each position, and a column for each of in_channels * kernel_size inputs, ordered as a
/// Conv's weight is. A Conv's rows are the windows that it really takes, padding included.
Eigen::MatrixXf sample_patches(const Node& node, const Layer& layer, const Tensor& input,
                               const PatchChoice& choice);

}  // namespace onnxq

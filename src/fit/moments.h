// What a layer's inputs have in common, summed over samples: all that fitting its weights needs.
#pragma once

#include "compute/device.h"
#include "graph/layer.h"

namespace onnxq {

/// Some of the inputs of one group of a layer. With X their values in the quantized model, a row
/// for each position, and F those in the float model:
struct InputBlock {
  size_t group = 0;
  Eigen::Index first = 0;  ///< Within the group's inputs.
  Eigen::Index width = 0;
  Eigen::MatrixXd products;  ///< X^T X
  Eigen::MatrixXd drift;     ///< X^T (F - X); empty unless the layer may be refitted.
};

struct SampleMeans {
  Eigen::VectorXf quantized;
  Eigen::VectorXf exact;
  double rows = 0;
};

struct Moments {
  Eigen::Index inputs = 0;  ///< Of one group.
  std::vector<InputBlock> blocks;
  std::vector<SampleMeans> samples;
  /// A few hundred rows themselves. Empty unless `keep_rows` was called.
  Eigen::MatrixXf some_quantized;
  Eigen::MatrixXf some_exact;

  double rows() const;
};

/// What `sample_patches` gave for one sample, from the same places in both models.
struct Patches {
  Eigen::MatrixXf exact;
  Eigen::MatrixXf quantized;  ///< Empty if the float model's stand in.

  const Eigen::MatrixXf& seen() const { return quantized.size() > 0 ? quantized : exact; }
};

/// Empty sums, in blocks of at most `widest` inputs. Only a whole group can be refitted.
Moments make_moments(const Layer& layer, size_t widest, bool may_refit);

/// Samples with NaN or extreme values are left out.
void add_rows(Moments& moments, std::span<const Patches> samples, const Device& device,
              int threads);

/// Keeps an even spread of the rows that were added, if there are enough to tell a variance by.
void keep_rows(Moments& moments, std::span<const Patches> samples);

}  // namespace onnxq

// What a layer's inputs have in common, summed over samples: all that fitting its weights needs.
#pragma once

#include <Eigen/Core>

#include "graph/layer.h"
#include "runtime/session.h"

namespace onnxq {

/// Matrix products by the runtime's kernels, which use this CPU's widest instructions.
class Multiplier {
 public:
  explicit Multiplier(const Runtime& runtime);
  /// For [m, r] and [n, r], the sums over r, as m rows of n.
  Eigen::MatrixXd sum_of_products(const Tensor& a, const Tensor& b) const;

 private:
  Session session_;
};

/// Some of the inputs of one group of a layer. With X their values in the quantized model, a row
/// for each position, and F those in the float model:
struct InputBlock {
  size_t group = 0;
  size_t first = 0;  ///< Within the group's inputs.
  size_t width = 0;
  Eigen::MatrixXd products;  ///< X^T X
  Eigen::MatrixXd drift;     ///< X^T (F - X); empty unless the layer may be refitted.
};

struct SampleMeans {
  Eigen::VectorXd quantized;
  Eigen::VectorXd exact;
  double rows = 0;
};

struct Moments {
  std::vector<InputBlock> blocks;
  std::vector<SampleMeans> samples;
  /// A few hundred rows themselves, as [inputs, rows]. Empty unless `keep_rows` was called.
  Eigen::MatrixXf some_quantized;
  Eigen::MatrixXf some_exact;

  double rows() const;
};

/// Empty sums, in blocks of at most `widest` inputs. Only a whole group can be refitted.
Moments make_moments(const Layer& layer, size_t widest, bool may_refit);

/// Adds rows from `sample_patches`, a tensor for each sample; `exact` is from the same places as
/// `quantized`. Samples with NaN or extreme values are left out.
void add_rows(Moments& moments, std::span<const Tensor> quantized, std::span<const Tensor> exact,
              const Multiplier& multiplier, int threads);

/// Keeps an even spread of the same rows, if there are enough to tell a variance by.
void keep_rows(Moments& moments, std::span<const Tensor> quantized, std::span<const Tensor> exact);

}  // namespace onnxq

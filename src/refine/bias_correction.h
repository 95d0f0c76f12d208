// Rounding errors do not average to zero. Each layer's bias takes up the mean error that the
// quantized model, with all earlier layers corrected, has there (Finkelstein et al., 2019).
#pragma once

#include "refine/draft.h"
#include "runtime/session.h"

namespace onnxq {

/// One sample's, at one layer; empty if the tensor was.
struct ChannelMeans {
  std::vector<double> values;
  std::vector<double> share_unclamped;
};

class BiasCorrector {
 public:
  /// Measures the float model's channel means, on as many of `samples` as can run side by side in
  /// bounded memory.
  BiasCorrector(const Runtime& runtime, const Model& model, const Plan& plan,
                const Statistics& statistics, const SampleSource& samples);

  /// One pass for the whole model: the samples run in lockstep, pause after each layer until its
  /// correction is known, and go on with it applied. `draft` must come from the same model.
  void correct(Draft& draft) const;

 private:
  struct Site {
    std::string node;
    std::string output;
    std::string bias;
    int axis = 1;
    size_t channels = 0;
    /// Means are taken of values clamped to this, since nothing beyond it reaches the next layer.
    Range window;
  };
  using Means = ChannelMeans;

  Runtime runtime_;
  std::vector<Site> sites_;
  std::vector<Sample> samples_;
  std::vector<std::vector<Means>> float_means_;  // By site, then by sample.
};

}  // namespace onnxq

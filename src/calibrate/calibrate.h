// Streaming calibration: one pass over the samples that keeps no activation.
#pragma once

#include "calibrate/statistics.h"
#include "runtime/session.h"

namespace onnxq {

/// A model with a probe on each tensor of interest, loaded in the runtime.
class Calibrator {
 public:
  /// `tensors` are in topological order.
  Calibrator(const Runtime& runtime, const Model& model, std::vector<std::string> tensors);

  Statistics run(const SampleSource& samples, bool with_histograms) const;

  /// The same without histograms, progress or warnings, for a first look at a few samples.
  Statistics glance(const SampleSource& samples) const;

  /// The mean over the samples of each tensor's lowest value, and of its highest. A tensor that
  /// holds mask values is left out.
  std::map<std::string, Range> mean_ranges(const SampleSource& samples) const;

 private:
  Runtime runtime_;
  std::vector<std::string> tensors_;
  std::vector<int> channel_axes_;
  Session session_;
};

}  // namespace onnxq

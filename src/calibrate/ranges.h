// From statistics to the range that each tensor is quantized to.
#pragma once

#include "calibrate/statistics.h"
#include "core/containers.h"
#include "onnxq/method.h"

namespace onnxq {

struct RangeRule {
  Method method = Method::minmax;
  double percentile = 99.999;
  int levels = 256;

  bool needs_histograms() const { return method != Method::minmax; }
};

/// Statistics, and the ranges chosen from them.
struct Calibration {
  Statistics statistics;
  NameMap<Range> ranges;
};

Calibration choose_ranges(Statistics statistics, const RangeRule& rule, int threads);

}  // namespace onnxq

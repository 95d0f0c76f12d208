// What calibration learns about each float tensor. Merging is exact in any order.
#pragma once

#include <map>
#include <string>

#include "numerics/histogram.h"
#include "numerics/range.h"

namespace onnxq {

struct TensorStatistics {
  Range range;
  /// Along `channel_axis`. Empty if that size differs between samples.
  std::vector<Range> channels;
  int channel_axis = -1;
  Histogram histogram;  ///< Empty unless asked for.
  uint64_t runs = 0;    ///< How often the tensor was computed.
  uint64_t count = 0;   ///< Elements over all runs.
  /// The values that take no part in ranges: -infinity and its stand-ins such as -3.4e38; then NaN
  /// and their positive counterparts.
  uint64_t mask_values = 0;
  uint64_t invalid_values = 0;

  bool operator==(const TensorStatistics&) const = default;
  /// Masks only ever push values down. A bad sample, once through a layer, goes both ways.
  bool is_masked() const { return mask_values > 0 && invalid_values == 0; }
};

/// By tensor name. A tensor that is not float32, or was never computed, is absent.
using Statistics = std::map<std::string, TensorStatistics>;

/// The statistics of one run.
TensorStatistics measure(const Tensor& tensor, int channel_axis, bool with_histogram);

TensorStatistics& operator+=(TensorStatistics& total, const TensorStatistics& part);

}  // namespace onnxq

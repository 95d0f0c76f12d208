// How well a tensor's values fill its encoding, tallied run by run.
#pragma once

#include "calibrate/statistics.h"
#include "numerics/encoding.h"
#include "onnxq/debug.h"

namespace onnxq {

struct RangeTally {
  TensorStatistics statistics;
  uint64_t clipped = 0;
  double clipping_noise = 0;
  Histogram clipped_values;
  std::vector<uint8_t> code_occurs;  ///< Empty unless the codes have 8 or 16 bits.
};

/// `values` are float32, and `codes` are what the encoding made of them.
RangeTally tally_range(const Tensor& values, int channel_axis, const std::optional<Tensor>& codes,
                       const std::optional<Encoding>& encoding);

RangeTally& operator+=(RangeTally& total, const RangeTally& part);

RangeUse summarize_range(const RangeTally& tally, const std::optional<Encoding>& encoding);

}  // namespace onnxq

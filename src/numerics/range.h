// Ranges of real values. Each holds zero, as every quantized range must.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/tensor.h"

namespace onnxq {

struct Range {
  float lowest = 0;
  float highest = 0;

  float width() const { return highest - lowest; }
  float magnitude() const { return std::max(-lowest, highest); }
  bool operator==(const Range&) const = default;
};

inline Range join(Range a, Range b) {
  return {std::min(a.lowest, b.lowest), std::max(a.highest, b.highest)};
}

inline Range intersect(Range a, Range b) {
  return {std::max(a.lowest, b.lowest), std::min(a.highest, b.highest)};
}

struct TensorRanges {
  std::vector<Range> channels;
  bool has_extremes = false;  ///< NaN or extreme values, which the ranges leave out.

  Range whole() const;
};

/// The range of each slice of a float tensor along `axis`; without one, of the whole.
TensorRanges measure_ranges(const Tensor& tensor, std::optional<int> axis = {});

}  // namespace onnxq

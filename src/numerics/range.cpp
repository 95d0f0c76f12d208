#include "numerics/range.h"

#include "core/derived.h"
#include "numerics/kernels.h"

namespace onnxq {

Range TensorRanges::whole() const {
  Range range;
  for (const Range channel : channels) range = join(range, channel);
  return range;
}

TensorRanges measure_ranges(const Tensor& tensor, std::optional<int> axis) {
  const AxisLayout layout = layout_around(tensor.shape, axis);
  std::vector<float> lowest(layout.channels);
  std::vector<float> highest(layout.channels);
  TensorRanges ranges;
  for_each_band(tensor, [&](const Tensor& band, size_t first_row) {
    const size_t first = axis && (*axis == 0 || *axis == -tensor.rank()) ? first_row : 0;
    ranges.has_extremes |=
        widen_ranges(band.values<float>().data(), layout_around(band.shape, axis),
                     lowest.data() + first, highest.data() + first);
  });
  ranges.channels.reserve(layout.channels);
  for (size_t c = 0; c < layout.channels; ++c) {
    // Adding zero turns -0 into +0, so that the order of samples cannot show in a range.
    ranges.channels.push_back({lowest[c] + 0.0F, highest[c] + 0.0F});
  }
  return ranges;
}

}  // namespace onnxq

#include "calibrate/statistics.h"

#include "numerics/kernels.h"

namespace onnxq {

TensorStatistics measure(const Tensor& tensor, int channel_axis, bool with_histogram) {
  // More than any layer has: this axis counts positions, and a range for each would be a copy.
  constexpr size_t kMostChannels = 1 << 16;
  const bool per_channel = layout_around(tensor.shape, channel_axis).channels <= kMostChannels;
  TensorRanges ranges =
      measure_ranges(tensor, per_channel ? std::optional(channel_axis) : std::nullopt);
  TensorStatistics result{
      .range = ranges.whole(), .channel_axis = channel_axis, .runs = 1, .count = tensor.size()};
  if (per_channel) result.channels = std::move(ranges.channels);
  const std::span<const float> values = tensor.values<float>();
  if (ranges.has_extremes) {
    for (const float value : values) {
      result.mask_values += value <= -kExtremeMagnitude ? 1 : 0;
      result.invalid_values += value < kExtremeMagnitude ? 0 : 1;
    }
  }
  if (with_histogram) {
    result.histogram = make_histogram(values, result.range.magnitude(),
                                      result.mask_values + result.invalid_values);
  }
  return result;
}

TensorStatistics& operator+=(TensorStatistics& total, const TensorStatistics& part) {
  if (part.runs == 0) return total;
  if (total.runs == 0) return total = part;
  total.range = join(total.range, part.range);
  if (total.channels.size() != part.channels.size()) total.channels.clear();
  for (size_t c = 0; c < total.channels.size(); ++c) {
    total.channels[c] = join(total.channels[c], part.channels[c]);
  }
  total.histogram += part.histogram;
  total.runs += part.runs;
  total.count += part.count;
  total.mask_values += part.mask_values;
  total.invalid_values += part.invalid_values;
  return total;
}

}  // namespace onnxq

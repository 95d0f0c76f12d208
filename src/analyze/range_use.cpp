#include "analyze/range_use.h"

#include <cmath>

#include <numeric>

#include "numerics/kernels.h"
#include "numerics/range_selection.h"

namespace onnxq {
namespace {

template <class Code>
std::vector<uint8_t> occurring(const Tensor& codes) {
  std::vector<uint8_t> occurs(size_t{1} << 8 * sizeof(Code));
  uint8_t* flags = occurs.data();
  for (const Code code : std::span(static_cast<const Code*>(codes.data.get()), codes.size()))
    flags[code] = 1;
  return occurs;
}

void count_clipped(const Tensor& values, const Encoding& encoding, RangeTally& tally) {
  const AxisLayout layout = layout_around(values.shape, encoding.axis);
  if (layout.channels != encoding.scales.size()) return;
  std::vector<float> clipped;
  for (size_t row = 0; row < layout.outer * layout.channels; ++row) {
    const size_t c = row % layout.channels;
    const auto value_of = [&](int32_t code) {
      return static_cast<float>(int64_t{code} - encoding.zero_points[c]) * encoding.scales[c];
    };
    const auto [lowest, highest] =
        std::minmax({value_of(encoding.codes.lowest), value_of(encoding.codes.highest)});
    const float half_step = std::abs(encoding.scales[c]) / 2;
    const Range seen = tally.statistics.range;
    if (seen.lowest >= lowest - half_step && seen.highest <= highest + half_step) continue;
    for (const float value : values.values<float>().subspan(row * layout.inner, layout.inner)) {
      const float excess = std::max(lowest - value, value - highest);
      if (!(excess > half_step) || excess >= kExtremeMagnitude / 2) continue;
      clipped.push_back(value);
      tally.clipping_noise += static_cast<double>(excess) * excess;
    }
  }
  tally.clipped = clipped.size();
  if (!clipped.empty())
    tally.clipped_values = make_histogram(clipped, tally.statistics.range.magnitude(), 0);
}

std::optional<double> spread_of(const std::vector<Range>& channels) {
  std::vector<float> magnitudes;
  for (const Range range : channels) {
    if (range.magnitude() > 0) magnitudes.push_back(range.magnitude());
  }
  if (magnitudes.size() < 2) return std::nullopt;
  std::ranges::sort(magnitudes);
  return static_cast<double>(magnitudes.back()) / magnitudes[(magnitudes.size() - 1) / 2];
}

}  // namespace

RangeTally tally_range(const Tensor& values, int channel_axis, const std::optional<Tensor>& codes,
                       const std::optional<Encoding>& encoding) {
  RangeTally tally{measure(values, channel_axis, true)};
  if (encoding) count_clipped(values, *encoding, tally);
  if (codes && bit_width(codes->type) == 8) tally.code_occurs = occurring<uint8_t>(*codes);
  if (codes && bit_width(codes->type) == 16) tally.code_occurs = occurring<uint16_t>(*codes);
  return tally;
}

RangeTally& operator+=(RangeTally& total, const RangeTally& part) {
  total.statistics += part.statistics;
  total.clipped += part.clipped;
  total.clipped_values += part.clipped_values;
  total.clipping_noise += part.clipping_noise;
  total.code_occurs.resize(std::max(total.code_occurs.size(), part.code_occurs.size()));
  for (size_t i = 0; i < part.code_occurs.size(); ++i) total.code_occurs[i] |= part.code_occurs[i];
  return total;
}

RangeUse summarize_range(const RangeTally& tally, const std::optional<Encoding>& encoding) {
  constexpr size_t kBins = 64;
  const TensorStatistics& seen = tally.statistics;
  RangeUse use{
      .lowest = seen.range.lowest,
      .highest = seen.range.highest,
      .histogram = uniform_bins(seen.histogram, seen.range.lowest, seen.range.highest, kBins),
      .channel_spread = spread_of(seen.channels)};
  const float central = percentile_range(seen.histogram, seen.range, 99.9).width();
  if (central > 0) use.outlier_ratio = static_cast<double>(seen.range.width()) / central;
  if (!tally.code_occurs.empty()) {
    use.codes_used = static_cast<double>(std::ranges::count(tally.code_occurs, 1)) /
                     static_cast<double>(tally.code_occurs.size());
  }
  if (!encoding || seen.count == 0 || encoding->codes.type == DataType::int32) return use;
  use.clipped = static_cast<double>(tally.clipped) / static_cast<double>(seen.count);
  if (tally.clipped > 0)
    use.clipped_histogram = uniform_bins(tally.clipped_values, use.lowest, use.highest, kBins);
  Range widest;
  for (size_t c = 0; c < encoding->scales.size(); ++c)
    widest =
        join(widest,
             Encoding{encoding->codes, {encoding->scales[c]}, {encoding->zero_points[c]}}.range());
  use.encoded = {widest.lowest, widest.highest};
  // Rounding errs evenly within a step, and never on a zero.
  const std::vector<float>& steps = encoding->scales;
  const double rounding_noise = std::inner_product(steps.begin(), steps.end(), steps.begin(), 0.0) /
                                static_cast<double>(steps.size()) / 12 *
                                static_cast<double>(seen.count - seen.histogram.zeros);
  use.clipping_noise =
      tally.clipped == 0 ? 0 : tally.clipping_noise / (tally.clipping_noise + rounding_noise);
  return use;
}

}  // namespace onnxq

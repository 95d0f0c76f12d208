#include "fit/patches.h"

#include <cmath>
#include <numbers>

namespace onnxq {
namespace {

/// The offset in one channel of each tap of the window at `position`; -1 where it is padding.
std::vector<int64_t> window_taps(const Shape& extents, const Shape& kernel,
                                 const std::vector<int64_t>& dilations, size_t position) {
  std::vector<int64_t> taps{0};
  size_t stride = *checked_size(extents);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t dilation = axis < dilations.size() ? dilations[axis] : 1;
    stride /= static_cast<size_t>(extents[axis]);
    const int64_t centre = static_cast<int64_t>(position / stride) % extents[axis];
    std::vector<int64_t> longer;
    for (const int64_t tap : taps) {
      for (int64_t k = 0; k < kernel[axis]; ++k) {
        const int64_t at = centre + (k - kernel[axis] / 2) * dilation;
        longer.push_back(tap < 0 || at < 0 || at >= extents[axis] ? -1 : tap * extents[axis] + at);
      }
    }
    taps = std::move(longer);
  }
  return taps;
}

/// In rising order, so that neighbours share cache lines.
std::vector<size_t> pick_positions(size_t count, size_t most, const std::vector<bool>& real) {
  std::vector<size_t> candidates;
  for (size_t i = 0; i < real.size() && real.size() == count; ++i) {
    if (real[i]) candidates.push_back(i);
  }
  if (real.size() == count) count = candidates.size();
  std::vector<size_t> picks(std::min(most, count));
  for (size_t i = 0; i < picks.size(); ++i) {
    // The golden ratio spreads the picks without falling into step with the image's width.
    const double share = std::fmod(static_cast<double>(i) * (std::numbers::phi - 1), 1.0);
    picks[i] = picks.size() == count ? i : static_cast<size_t>(share * static_cast<double>(count));
    if (!candidates.empty()) picks[i] = candidates[picks[i]];
  }
  std::ranges::sort(picks);
  return picks;
}

}  // namespace

Tensor sample_patches(const Node& node, const Layer& layer, const Tensor& input, size_t most,
                      const std::vector<bool>& real) {
  const bool convolves = node.is("Conv");
  const AxisLayout layout = layout_around(
      input.shape, node.attribute<int64_t>("transA", 0) != 0 ? 0 : layer.channel_axis);
  const std::vector<size_t> positions = pick_positions(layout.outer * layout.inner, most, real);
  const Shape extents = convolves ? Shape(input.shape.begin() + 2, input.shape.end()) : Shape();
  const Shape kernel(layer.weight.shape.begin() + 2, layer.weight.shape.end());
  const std::vector<int64_t> dilations = node.attribute("dilations", std::vector<int64_t>());
  const size_t taps_per_row = layer.kernel_size();
  const size_t rows = positions.size();
  std::vector<int64_t> offsets(taps_per_row * rows);  // By tap, then row, in the first channel.
  for (size_t row = 0; row < rows; ++row) {
    const size_t within = positions[row] % layout.inner;
    const auto image =
        static_cast<int64_t>(positions[row] / layout.inner * layout.channels * layout.inner);
    const std::vector<int64_t> taps = convolves && taps_per_row > 1
                                          ? window_taps(extents, kernel, dilations, within)
                                          : std::vector{static_cast<int64_t>(within)};
    for (size_t tap = 0; tap < taps.size(); ++tap)
      offsets[tap * rows + row] = taps[tap] < 0 ? -1 : image + taps[tap];
  }
  const TensorBuffer patches = allocate_tensor(
      DataType::float32,
      {static_cast<int64_t>(layout.channels * taps_per_row), std::ssize(positions)});
  float* to = patches.values<float>().data();
  for (size_t channel = 0; channel < layout.channels; ++channel) {
    const float* from = input.values<float>().data() + channel * layout.inner;
    for (const int64_t offset : offsets) *to++ = offset < 0 ? 0 : from[offset];
  }
  return patches.tensor;
}

}  // namespace onnxq

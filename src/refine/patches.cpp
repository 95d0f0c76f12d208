#include "refine/patches.h"

#include <cmath>
#include <numbers>

#include "numerics/kernels.h"

namespace onnxq {
namespace {

/// The offset in one channel of each tap of the window at `position`; -1 where it is padding.
std::vector<int64_t> window_taps(const Shape& extents, const Shape& kernel,
                                 const std::vector<int64_t>& dilations, size_t position) {
  std::vector<int64_t> taps{0};
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t dilation = axis < dilations.size() ? dilations[axis] : 1;
    const int64_t centre = static_cast<int64_t>(position) % extents[axis];
    position /= static_cast<size_t>(extents[axis]);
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

}  // namespace

std::vector<float> sample_patches(const Node& node, const Layer& layer, const Tensor& input,
                                  size_t most) {
  const bool convolves = node.is("Conv");
  const AxisLayout layout = layout_around(
      input.shape, node.attribute<int64_t>("transA", 0) != 0 ? 0 : layer.channel_axis);
  const size_t positions = layout.outer * layout.inner;
  const size_t count = std::min(most, positions);
  const Shape extents = convolves ? Shape(input.shape.begin() + 2, input.shape.end()) : Shape();
  const Shape kernel(layer.weight.shape.begin() + 2, layer.weight.shape.end());
  const std::vector<int64_t> dilations = node.attribute("dilations", std::vector<int64_t>());
  std::vector<float> rows;
  for (size_t i = 0; i < count; ++i) {
    // The golden ratio spreads the picks without falling into step with the image's width.
    const double share = std::fmod(static_cast<double>(i) * (std::numbers::phi - 1), 1.0);
    const size_t position =
        count == positions ? i : static_cast<size_t>(share * static_cast<double>(positions));
    const size_t within = position % layout.inner;
    const std::vector<int64_t> taps = convolves ? window_taps(extents, kernel, dilations, within)
                                                : std::vector{static_cast<int64_t>(within)};
    const float* channel =
        input.values<float>().data() + position / layout.inner * layout.channels * layout.inner;
    const size_t start = rows.size();
    for (size_t c = 0; c < layout.channels; ++c, channel += layout.inner) {
      for (const int64_t tap : taps) rows.push_back(tap < 0 ? 0 : channel[tap]);
    }
    if (!std::ranges::all_of(std::span(rows).subspan(start),
                             [](float value) { return std::abs(value) < kExtremeMagnitude; }))
      rows.resize(start);
  }
  return rows;
}

}  // namespace onnxq

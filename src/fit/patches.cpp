#include "fit/patches.h"

#include <cmath>
#include <numbers>

#include "graph/window.h"

namespace onnxq {
namespace {

/// The offset in one channel of each tap of the window for an output position; -1 in padding.
std::vector<int64_t> window_taps(const Window& window, const Shape& input, size_t position) {
  std::vector<int64_t> taps{0};
  size_t stride = *checked_size(window.outputs);
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t extent = input[axis + 2];
    stride /= static_cast<size_t>(window.outputs[axis]);
    const int64_t start =
        static_cast<int64_t>(position / stride) % window.outputs[axis] * window.strides[axis] -
        window.pads_before[axis];
    std::vector<int64_t> longer;
    for (const int64_t tap : taps) {
      for (int64_t k = 0; k < window.kernel[axis]; ++k) {
        const int64_t at = start + k * window.dilations[axis];
        longer.push_back(tap < 0 || at < 0 || at >= extent ? -1 : tap * extent + at);
      }
    }
    taps = std::move(longer);
  }
  return taps;
}

/// In rising order, so that neighbours share cache lines.
std::vector<size_t> pick_positions(size_t count, const PatchChoice& choice) {
  std::vector<size_t> candidates;
  for (size_t i = 0; i < count && choice.real.size() == count; ++i) {
    if (choice.real[i]) candidates.push_back(i);
  }
  if (choice.real.size() == count) count = candidates.size();
  std::vector<size_t> picks(std::min(choice.most, count));
  for (size_t i = 0; i < picks.size(); ++i) {
    // The golden ratio spreads the picks without falling into step with the image's width, and each
    // sample goes on where the one before it stopped.
    const auto turn = static_cast<double>(choice.sample * picks.size() + i);
    const double share = std::fmod(turn * (std::numbers::phi - 1), 1.0);
    picks[i] = picks.size() == count ? i : static_cast<size_t>(share * static_cast<double>(count));
    if (!candidates.empty()) picks[i] = candidates[picks[i]];
  }
  std::ranges::sort(picks);
  return picks;
}

}  // namespace

Eigen::MatrixXf sample_patches(const Node& node, const Layer& layer, const Tensor& input,
                               const PatchChoice& choice) {
  const AxisLayout layout = layout_around(
      input.shape, node.attribute<int64_t>("transA", 0) != 0 ? 0 : layer.channel_axis);
  const std::optional<Window> window =
      node.is("Conv")
          ? std::optional(window_of(node, input.shape,
                                    {layer.weight.shape.begin() + 2, layer.weight.shape.end()}))
          : std::nullopt;
  const size_t per_image = window ? *checked_size(window->outputs) : layout.inner;
  const std::vector<size_t> positions = pick_positions(layout.outer * per_image, choice);
  const size_t rows = positions.size();
  std::vector<int64_t> offsets(layer.kernel_size() * rows);  // By tap, then row, in channel 0.
  for (size_t row = 0; row < rows; ++row) {
    const size_t within = positions[row] % per_image;
    const auto image =
        static_cast<int64_t>(positions[row] / per_image * layout.channels * layout.inner);
    const std::vector<int64_t> taps = window ? window_taps(*window, input.shape, within)
                                             : std::vector{static_cast<int64_t>(within)};
    for (size_t tap = 0; tap < taps.size(); ++tap)
      offsets[tap * rows + row] = taps[tap] < 0 ? -1 : image + taps[tap];
  }
  Eigen::MatrixXf patches(rows, layout.channels * layer.kernel_size());
  float* to = patches.data();
  for (size_t channel = 0; channel < layout.channels; ++channel) {
    const float* from = input.values<float>().data() + channel * layout.inner;
    for (const int64_t offset : offsets) *to++ = offset < 0 ? 0 : from[offset];
  }
  return patches;
}

}  // namespace onnxq

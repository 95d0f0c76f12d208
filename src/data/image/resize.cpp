#include "data/image/resize.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace onnxq {
namespace {

double triangle(double distance) { return std::max(0.0, 1 - distance); }

/// Catmull-Rom.
double cubic(double distance) {
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  return distance < 2 ? ((-0.5 * distance + 2.5) * distance - 4) * distance + 2 : 0;
}

/// The source pixels that make one resampled pixel.
struct Taps {
  int first = 0;
  std::vector<float> weights;
};

std::vector<Taps> make_taps(int size, AxisWindow window, Interpolation interpolation) {
  const bool is_cubic = interpolation == Interpolation::bicubic;
  const double step = size / static_cast<double>(window.scaled);
  const double spread = interpolation == Interpolation::opencv ? 1 : std::max(step, 1.0);
  const double reach = (is_cubic ? 2 : 1) * spread;
  std::vector<Taps> all(window.count);
  for (int64_t i = 0; i < window.count; ++i) {
    const double centre = (static_cast<double>(window.first + i) + 0.5) * step;
    Taps& taps = all[i];
    taps.first = static_cast<int>(std::max(0.0, centre - reach + 0.5));
    const auto end = static_cast<int>(std::min<double>(size, centre + reach + 0.5));
    double sum = 0;
    for (int source = taps.first; source < end; ++source) {
      const double distance = std::abs(source + 0.5 - centre) / spread;
      sum += taps.weights.emplace_back(is_cubic ? cubic(distance) : triangle(distance));
    }
    for (float& weight : taps.weights) weight = static_cast<float>(weight / sum);
  }
  return all;
}

uint8_t to_pixel(float value) { return static_cast<uint8_t>(std::clamp(value + 0.5F, 0.F, 255.F)); }

void resample_row(const uint8_t* from, const std::vector<Taps>& columns, uint8_t* to) {
  for (const Taps& taps : columns) {
    const uint8_t* pixel = from + taps.first * Image::kChannels;
    std::array<float, Image::kChannels> sum{};
    for (const float weight : taps.weights) {
      sum[0] += weight * static_cast<float>(pixel[0]);
      sum[1] += weight * static_cast<float>(pixel[1]);
      sum[2] += weight * static_cast<float>(pixel[2]);
      pixel += Image::kChannels;
    }
    to = std::ranges::transform(sum, to, to_pixel).out;
  }
}

}  // namespace

// Across, rounded to 8 bits, then down: Pillow's order, which matters where a cubic overshoots.
Image resize(const Image& image, AxisWindow rows, AxisWindow columns, Interpolation interpolation) {
  Image result = make_image(columns.count, rows.count);
  const std::vector<Taps> column_taps = make_taps(image.width, columns, interpolation);
  const std::vector<Taps> row_taps = make_taps(image.height, rows, interpolation);
  const size_t row_size = result.offset(1, 0);

  // A ring of the source rows in reach, each resampled across when it is first needed.
  size_t ring_size = 1;
  for (const Taps& taps : row_taps) ring_size = std::max(ring_size, taps.weights.size());
  Image ring = make_image(result.width, static_cast<int64_t>(ring_size));
  int ready = 0;
  std::vector<float> sums(row_size);
  for (int row = 0; row < result.height; ++row) {
    std::ranges::fill(sums, 0.F);
    int source = row_taps[row].first;
    for (const float weight : row_taps[row].weights) {
      uint8_t* narrow = ring.at(source % ring.height);
      if (source >= ready) resample_row(image.at(source), column_taps, narrow);
      ready = std::max(ready, ++source);
      for (size_t i = 0; i < row_size; ++i) sums[i] += weight * static_cast<float>(narrow[i]);
    }
    std::ranges::transform(sums, result.at(row), to_pixel);
  }
  return result;
}

}  // namespace onnxq

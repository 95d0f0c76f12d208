// Pixels in memory.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace onnxq {

/// 8-bit RGB, row by row from the top.
struct Image {
  static constexpr size_t kChannels = 3;

  int width = 0;
  int height = 0;
  std::vector<uint8_t> pixels;

  size_t offset(int row, int column) const {
    return (static_cast<size_t>(row) * width + column) * kChannels;
  }
  uint8_t* at(int row, int column = 0) { return pixels.data() + offset(row, column); }
  const uint8_t* at(int row, int column = 0) const { return pixels.data() + offset(row, column); }
};

/// Refuses an empty size and one over the limit.
void check_image_size(int64_t width, int64_t height);

Image make_image(int64_t width, int64_t height, uint8_t fill = 0);

/// A channel as it looks on a white page.
constexpr uint8_t over_white(unsigned value, unsigned alpha) {
  return static_cast<uint8_t>((value * alpha + 255 * (255 - alpha) + 127) / 255);
}

/// Fills `image` with RGBA pixels laid over white.
void flatten_alpha(std::span<const uint8_t> rgba, Image& image);

/// Undoes an EXIF or TIFF orientation from 2 to 8.
Image upright(Image image, int orientation);

}  // namespace onnxq

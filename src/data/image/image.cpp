#include "data/image/image.h"

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "data/limits.h"

namespace onnxq {

void check_image_size(int64_t width, int64_t height) {
  if (width <= 0 || height <= 0) fail("its size is {} by {} pixels", width, height);
  if (std::cmp_greater(width, kMostPixels / height)) {
    fail("{} by {} pixels is over the limit of {} megapixels", width, height,
         kMostPixels / 1'000'000);
  }
}

Image make_image(int64_t width, int64_t height, uint8_t fill) {
  check_image_size(width, height);
  return {static_cast<int>(width), static_cast<int>(height),
          std::vector<uint8_t>(width * height * Image::kChannels, fill)};
}

void flatten_alpha(std::span<const uint8_t> rgba, Image& image) {
  uint8_t* next = image.pixels.data();
  for (size_t i = 0; i < rgba.size(); i += 4) {
    for (size_t c = 0; c < Image::kChannels; ++c) *next++ = over_white(rgba[i + c], rgba[i + 3]);
  }
}

Image upright(Image image, int orientation) {
  if (orientation < 2 || orientation > 8) return image;
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image result =
      transposed ? make_image(image.height, image.width) : make_image(image.width, image.height);
  for (int row = 0; row < result.height; ++row) {
    for (int column = 0; column < result.width; ++column) {
      const int y = transposed ? column : row;
      const int x = transposed ? row : column;
      std::copy_n(
          image.at(from_bottom ? image.height - 1 - y : y, from_right ? image.width - 1 - x : x),
          Image::kChannels, result.at(row, column));
    }
  }
  return result;
}

}  // namespace onnxq

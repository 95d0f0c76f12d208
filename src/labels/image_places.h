// From places in a model's input back to places in the image file that it was made from.
#pragma once

#include "data/image/preprocess.h"
#include "labels/judge.h"

namespace onnxq {

struct ImagePlace {
  Point pixels{};                      ///< The image's width and height.
  std::array<ImageExtent, 2> extents;  ///< Across and down.

  /// From shares of the input to shares of the image, within which the result lies.
  double in_image(size_t axis, double share) const {
    const ImageExtent& extent = extents[axis];
    return std::clamp((share * extent.total - extent.start) / extent.size, 0.0, 1.0);
  }
};

/// The result reads the image of the label with that number.
std::function<ImagePlace(size_t label)> image_places(const Exam& exam);

}  // namespace onnxq

// Resampling that agrees with Pillow and OpenCV.
#pragma once

#include "data/image/image.h"
#include "onnxq/images.h"

namespace onnxq {

/// Along one axis: scale the image to `scaled` pixels, then keep `count` of them from `first`.
struct AxisWindow {
  int64_t scaled = 0;
  int64_t count = scaled;
  int64_t first = 0;
};

Image resize(const Image& image, AxisWindow rows, AxisWindow columns, Interpolation interpolation);

}  // namespace onnxq

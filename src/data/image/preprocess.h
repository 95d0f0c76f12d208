// Following a recipe.
#pragma once

#include "data/image/image.h"
#include "data/image/recipe.h"
#include "onnxq/tensor.h"

namespace onnxq {

/// A float32 tensor of one image.
Tensor preprocess(Image image, const ImageRecipe& recipe);

/// Where the whole image lies along one axis of that tensor, in its pixels. A crop starts before 0.
struct ImageExtent {
  double start = 0;
  double size = 0;
  double total = 0;  ///< The tensor's own size.
};
/// Across and down.
std::array<ImageExtent, 2> locate_image(const Image& image, const ImageRecipe& recipe);

}  // namespace onnxq

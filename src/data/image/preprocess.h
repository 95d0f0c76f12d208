// Following a recipe.
#pragma once

#include "data/image/image.h"
#include "data/image/recipe.h"
#include "onnxq/tensor.h"

namespace onnxq {

/// A float32 tensor of one image.
Tensor preprocess(Image image, const ImageRecipe& recipe);

}  // namespace onnxq

// Settling a recipe from the options and the model's input.
#pragma once

#include "data/image/recipe.h"
#include "data/source.h"

namespace onnxq {

/// Wrong preprocessing ruins a model without any sign, so where neither the options nor `input`
/// say how to scale pixels, this stops with a suggestion. `place` holds the images.
ImageRecipe resolve_recipe(const ImageOptions& options, const InputSpec& input,
                           const std::filesystem::path& place, const Monitor& monitor);

}  // namespace onnxq

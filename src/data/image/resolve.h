// Settling a recipe from the options, the model's settings and its input.
#pragma once

#include "data/image/model_recipe.h"
#include "data/source.h"

namespace onnxq {

/// Wrong preprocessing ruins a model without any sign, so this stops where neither the options nor
/// the file `model` and its settings say how to scale pixels. `place` holds the images.
SourcedRecipe resolve_recipe(const ImageOptions& options, const InputSpec& input,
                             const std::filesystem::path& model, const std::filesystem::path& place,
                             const Monitor& monitor);

}  // namespace onnxq

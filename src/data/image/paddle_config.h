// The preprocessing in the inference.yml of a PaddleOCR model.
#pragma once

#include <filesystem>
#include <string>

#include "data/image/recipe.h"

namespace onnxq {

/// Reads detectors, recognizers and orientation classifiers. A step that would change the pixels
/// and is not known is an error.
ImageRecipe parse_paddle_config(const std::string& text);
ImageRecipe load_paddle_config(const std::filesystem::path& path);

/// The inference.yml beside `model`, unless the model's name suggests that the folder holds others
/// too. Empty if there is none.
std::filesystem::path find_paddle_config(const std::filesystem::path& model);

}  // namespace onnxq

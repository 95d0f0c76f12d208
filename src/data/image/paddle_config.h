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

}  // namespace onnxq

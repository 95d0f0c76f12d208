// The preprocessing that a model's exporter recorded, in the model or beside it.
#pragma once

#include <filesystem>
#include <map>

#include "data/image/recipe.h"

namespace onnxq {

class Settings;

struct SourcedRecipe {
  ImageRecipe recipe;
  std::string source;  ///< What a message calls the evidence. Empty if flags gave the recipe.
};

/// Nothing if there is no record. Throws for one that is damaged, or that asks for a step that
/// onnxq lacks. `height` and `width` are those of the model's input, and negative where free.
std::optional<SourcedRecipe> find_model_recipe(const std::filesystem::path& model, int64_t height,
                                               int64_t width);

// Each of these gives nothing for settings of another kind.

std::optional<ImageRecipe> read_ultralytics_recipe(
    const std::map<std::string, std::string>& metadata);
std::optional<ImageRecipe> read_timm_recipe(const Settings& config);
/// The oldest files do not name their processor, which then follows from the model's `config`.
std::optional<ImageRecipe> read_processor_recipe(const Settings& settings, const Settings& config);

}  // namespace onnxq

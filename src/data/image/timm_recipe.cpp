// What `timm.data.create_transform` makes of a model's `pretrained_cfg`.
#include "core/containers.h"
#include "data/image/model_recipe.h"
#include "data/image/setting_values.h"

namespace onnxq {

std::optional<ImageRecipe> read_timm_recipe(const Settings& config) {
  // The oldest files, and optimum's, have the same keys at the top.
  const Settings settings =
      config.has_section("pretrained_cfg") ? config.section("pretrained_cfg") : config;
  if (!config.has("architecture") || !settings.has("input_size")) return std::nullopt;
  const auto size = settings.get<std::vector<double>>("input_size", {});
  if (size.size() != 3) fail_unsupported(settings, "input_size");

  ImageRecipe recipe = preset_recipe(ImagePreset::imagenet);
  recipe.height = checked_pixels(settings, "input_size", size[1]);
  recipe.width = checked_pixels(settings, "input_size", size[2]);
  recipe.crop_fraction = settings.get("crop_pct", recipe.crop_fraction);
  check_crop_fraction(settings, recipe.crop_fraction);
  const auto mode = settings.get<std::string>("crop_mode", "center");
  if (!is_one_of(mode, {"center", "squash"})) fail_unsupported(settings, "crop_mode");
  recipe.stretches_to_crop = mode == "squash";
  const auto filter = settings.get<std::string>("interpolation", "bicubic");
  if (!is_one_of(filter, {"bilinear", "bicubic"})) fail_unsupported(settings, "interpolation");
  recipe.interpolation = filter == "bicubic" ? Interpolation::bicubic : Interpolation::bilinear;
  if (settings.has("mean") || settings.has("std"))
    read_normalization(settings, "mean", "std", recipe);
  return recipe;
}

}  // namespace onnxq

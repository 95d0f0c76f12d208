// What Ultralytics' predictors do to an image, which differs by task.
#include <nlohmann/json.hpp>

#include "core/containers.h"
#include "core/text.h"
#include "data/image/model_recipe.h"

namespace onnxq {

std::optional<ImageRecipe> read_ultralytics_recipe(
    const std::map<std::string, std::string>& metadata) {
  const auto text = [&](const std::string& key) {
    return metadata.contains(key) ? metadata.at(key) : std::string();
  };
  if (!metadata.contains("stride") || !metadata.contains("task") || !metadata.contains("imgsz"))
    return std::nullopt;
  const auto size = nlohmann::json::parse(text("imgsz"), nullptr, /*allow_exceptions=*/false);
  const auto is_side = [](const nlohmann::json& side) {
    return side.is_number_unsigned() && side >= 1 && side <= std::numeric_limits<uint16_t>::max();
  };
  if (!size.is_array() || size.size() != 2 || !is_side(size[0]) || !is_side(size[1]))
    fail("`imgsz` in the model's metadata is {}, not a height and a width", quote(text("imgsz")));
  const std::string task = text("task");
  if (!is_one_of(task, {"detect", "segment", "pose", "obb", "classify", "semantic", "depth"}))
    fail("onnxq does not know how Ultralytics prepares images for the task {}", quote(task));

  ImageRecipe recipe = preset_recipe(ImagePreset::yolo);
  recipe.height = size[0];
  recipe.width = size[1];
  // Older releases name no head, but describe the model as "Ultralytics rtdetr-l model ...".
  const std::string kind = lowercase(text(metadata.contains("head") ? "head" : "description"));
  const std::string name = kind.substr(0, kind.find(" model"));
  if (name.contains("rtdetr") || name.contains("rt-detr") || task == "depth")
    recipe.geometry = Geometry::stretch;
  if (task == "classify") {
    recipe.geometry = recipe.height == recipe.width ? Geometry::crop : Geometry::stretch;
    recipe.interpolation = Interpolation::bilinear;
  }
  return recipe;
}

}  // namespace onnxq

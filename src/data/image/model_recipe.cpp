#include "data/image/model_recipe.h"

#include "data/image/paddle_config.h"
#include "data/settings.h"
#include "graph/io.h"

namespace onnxq {
namespace {

/// RapidOCR stores a recognizer's alphabet in the model. Its sister packages store class names
/// under the same key, so the input must also be a line of text.
bool is_rapidocr_recognizer(const std::map<std::string, std::string>& metadata, int64_t height,
                            int64_t width) {
  return metadata.contains("character") && (height == 32 || height == 48) &&
         (width < 0 || width > 2 * height);
}

}  // namespace

std::optional<SourcedRecipe> find_model_recipe(const std::filesystem::path& model, int64_t height,
                                               int64_t width) {
  if (model.empty()) return std::nullopt;
  // What is in the model comes first, since the files beside it may be another model's.
  const std::map<std::string, std::string> metadata = load_metadata(model);
  if (const auto recipe = read_ultralytics_recipe(metadata))
    return SourcedRecipe{*recipe, "Ultralytics' metadata"};
  if (const std::filesystem::path yml = find_paddle_config(model); !yml.empty())
    return SourcedRecipe{load_paddle_config(yml), quote_path(yml.filename())};
  if (is_rapidocr_recognizer(metadata, height, width))
    return SourcedRecipe{preset_recipe(ImagePreset::ppocr_rec), "RapidOCR's metadata"};
  const Settings config(find_beside(model, "config.json"));
  if (const auto recipe = read_timm_recipe(config))
    return SourcedRecipe{*recipe, "timm's `config.json`"};
  const Settings processor(find_beside(model, "preprocessor_config.json"));
  if (const auto recipe = read_processor_recipe(processor, config))
    return SourcedRecipe{*recipe, "`preprocessor_config.json`"};
  return std::nullopt;
}

}  // namespace onnxq

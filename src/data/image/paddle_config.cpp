#include "data/image/paddle_config.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>

#include "core/containers.h"
#include "data/limits.h"
#include "data/reader.h"
#include "data/settings.h"
#include "data/text_file.h"

namespace onnxq {
namespace {

/// The value under `key`, or a null node. A step without settings is written as null.
YAML::Node member(const YAML::Node& map, const std::string& key) {
  if (!map.IsMap()) return {};
  std::optional<YAML::Node> found;
  for (const auto& entry : map) {
    if (entry.first.Scalar() != key) continue;
    if (found)
      fail("line {}: {} is given twice; keep one", entry.first.Mark().line + 1, quote(key));
    found.emplace(entry.second);
  }
  return found.value_or(YAML::Node());
}

[[noreturn]] void fail_value(const YAML::Node& node, std::string_view wanted) {
  if (node.Mark().is_null()) fail("{} is missing", wanted);
  fail("line {}: expected {}{}", node.Mark().line + 1, wanted,
       node.IsScalar() ? ", got " + quote(node.Scalar()) : "");
}

double read_number(const YAML::Node& node) {
  const std::optional<double> number = parse_fraction(node.Scalar());
  if (!number) fail_value(node, "a number");
  return *number;
}

int64_t read_size(const YAML::Node& node) {
  constexpr double kLargest = 100'000;
  const double size = parse_fraction(node.Scalar()).value_or(0);
  if (size < 1 || size > kLargest || size != std::floor(size)) fail_value(node, "a size in pixels");
  return static_cast<int64_t>(size);
}

YAML::Node read_list(const YAML::Node& node, size_t size) {
  if (!node.IsSequence() || node.size() != size)
    fail_value(node, fmt::format("a list of {}", size));
  return node;
}

PerChannel read_channels(const YAML::Node& node, const PerChannel& otherwise) {
  if (node.IsNull()) return otherwise;
  const YAML::Node list = read_list(node, 3);
  return {read_number(list[0]), read_number(list[1]), read_number(list[2])};
}

struct Config {
  std::string model_name;
  ImageRecipe recipe{.interpolation = Interpolation::opencv};
  int64_t short_side = 0;
  bool resizes = false;
  bool normalizes = false;
};

void read_decode(const YAML::Node& settings, Config& config) {
  const YAML::Node mode = member(settings, "img_mode");
  const std::string name = mode.IsNull() ? "bgr" : lowercase(mode.Scalar());
  if (!is_one_of(name, {"bgr", "rgb"})) fail_value(mode, "BGR or RGB");
  config.recipe.order = name == "rgb" ? ChannelOrder::rgb : ChannelOrder::bgr;
}

void read_detector_resize(const YAML::Node& settings, Config& config) {
  ImageRecipe& recipe = config.recipe;
  config.resizes = true;
  if (const YAML::Node shape = member(settings, "image_shape"); !shape.IsNull()) {
    recipe.height = read_size(read_list(shape, 2)[0]);
    recipe.width = read_size(shape[1]);
    return;
  }
  // Without settings, PaddleX goes by the model's name.
  const bool shrinks_by_name =
      std::ranges::any_of(std::array{"PP-OCRv3", "PP-OCRv4", "PP-OCRv5", "PP-OCRv6"},
                          [&](const char* series) { return config.model_name.contains(series); });
  const YAML::Node longest = member(settings, "resize_long");
  const YAML::Node side = longest.IsNull() ? member(settings, "limit_side_len") : longest;
  const YAML::Node type = member(settings, "limit_type");
  if (!type.IsNull() && !is_one_of(type.Scalar(), {"min", "max"})) fail_value(type, "min or max");
  const bool shrinks = type.IsNull()
                           ? shrinks_by_name || (config.model_name.empty() && !longest.IsNull())
                           : type.Scalar() == "max";
  recipe.geometry = shrinks ? Geometry::long_side_down : Geometry::short_side_up;
  recipe.side = !side.IsNull() ? read_size(side) : shrinks ? 960 : 736;
}

void read_recognizer_resize(const YAML::Node& settings, Config& config) {
  const ChannelOrder order = config.recipe.order;
  ImageRecipe& recipe = config.recipe = preset_recipe(ImagePreset::ppocr_rec);
  recipe.order = order;
  config.resizes = config.normalizes = true;
  const YAML::Node shape = member(settings, "image_shape");
  if (shape.IsNull()) return;
  if (read_size(read_list(shape, 3)[0]) == 1) recipe.order = ChannelOrder::grey;
  recipe.height = read_size(shape[1]);
  recipe.width = read_size(shape[2]);
}

Interpolation read_interpolation(const YAML::Node& settings) {
  const YAML::Node backend = member(settings, "backend");
  const YAML::Node method = member(settings, "interpolation");
  const std::string library = backend.IsNull() ? "cv2" : lowercase(backend.Scalar());
  if (!is_one_of(library, {"cv2", "pil"})) fail_value(backend, "cv2 or pil");
  const std::string name = method.IsNull() ? "linear" : lowercase(method.Scalar());
  if (is_one_of(name, {"linear", "bilinear"}))
    return library == "cv2" ? Interpolation::opencv : Interpolation::bilinear;
  if (name == "bicubic" && library == "pil") return Interpolation::bicubic;
  fail(
      "line {}: the interpolation {} of {} is not supported, only linear and pil's bicubic; give "
      "--preprocess, or save .npy samples",
      method.Mark().line + 1, quote(method.Scalar()), library);
}

void read_classifier_resize(const YAML::Node& settings, Config& config) {
  config.recipe.interpolation = read_interpolation(settings);
  const YAML::Node size = member(settings, "size");
  if (size.IsNull()) {
    config.short_side = read_size(member(settings, "resize_short"));
    return;
  }
  config.resizes = true;
  config.recipe.width = read_size(size.IsScalar() ? size : read_list(size, 2)[0]);
  config.recipe.height = read_size(size.IsScalar() ? size : size[1]);
}

void read_crop(const YAML::Node& settings, Config& config) {
  const int64_t size = read_size(member(settings, "size"));
  if (size > config.short_side) fail("it must follow a ResizeImage whose resize_short covers it");
  config.resizes = true;
  config.recipe.geometry = Geometry::crop;
  config.recipe.crop_rounding = CropRounding::paddle;
  config.recipe.height = config.recipe.width = size;
  config.recipe.crop_fraction = static_cast<double>(size) / static_cast<double>(config.short_side);
}

void read_normalize(const YAML::Node& settings, Config& config) {
  const ImageRecipe usual = preset_recipe(ImagePreset::imagenet);
  ImageRecipe& recipe = config.recipe;
  config.normalizes = true;
  const YAML::Node scale = member(settings, "scale");
  recipe.scale = scale.IsNull() ? usual.scale : read_number(scale);
  recipe.mean = read_channels(member(settings, "mean"), usual.mean);
  recipe.deviation = read_channels(member(settings, "std"), usual.deviation);
  if (recipe.scale <= 0 || std::ranges::min(recipe.deviation) <= 0) {
    fail("scale and std must be positive");
  }
}

using ReadStep = void (*)(const YAML::Node&, Config&);

constexpr auto kSteps = std::to_array<Choice<ReadStep>>({
    {"DecodeImage", read_decode},
    {"DetResizeForTest", read_detector_resize},
    {"RecResizeImg", read_recognizer_resize},
    {"ResizeImage", read_classifier_resize},
    {"CropImage", read_crop},
    {"NormalizeImage", read_normalize},
});

void read_step(const YAML::Node& step, Config& config) {
  if (!step.IsMap() || step.size() != 1)
    fail_value(step, "one step, written as `- Name: settings`");
  const auto entry = *step.begin();
  const std::string& name = entry.first.Scalar();
  if (is_one_of(name, {"ToCHWImage", "KeepKeys"}) || name.ends_with("LabelEncode")) return;
  const auto* row = std::ranges::find(kSteps, name, &Choice<ReadStep>::first);
  if (row == kSteps.end()) {
    fail("line {}: the step {} is not supported; give --preprocess, or save .npy samples",
         step.Mark().line + 1, quote(name));
  }
  if (!entry.second.IsNull() && !entry.second.IsMap()) fail_value(entry.second, "named settings");
  blaming(name, [&] { row->second(entry.second, config); });
}

ImageRecipe read_config(const YAML::Node& root) {
  const YAML::Node steps = member(member(root, "PreProcess"), "transform_ops");
  if (!steps.IsSequence()) {
    fail("it has no list PreProcess.transform_ops; use the file exported with the model");
  }
  Config config{member(member(root, "Global"), "model_name").Scalar()};
  for (const YAML::Node& step : steps) read_step(step, config);
  if (!config.resizes || !config.normalizes) {
    fail("no step {} the image; use the whole file exported with the model",
         config.resizes ? "normalizes" : "resizes");
  }
  return config.recipe;
}

}  // namespace

ImageRecipe parse_paddle_config(const std::string& text) {
  try {
    return read_config(YAML::Load(text));
  } catch (const YAML::Exception& error) {
    fail("line {}: it is not valid YAML: {}", error.mark.line + 1, printable(error.msg));
  }
}

std::filesystem::path find_paddle_config(const std::filesystem::path& model) {
  const bool is_alone = model.stem() == "inference" || model.stem() == "model";
  return is_alone ? find_beside(model, "inference.yml") : std::filesystem::path();
}

ImageRecipe load_paddle_config(const std::filesystem::path& path) {
  const size_t size = map_file(path).bytes.size();
  return blaming(quote_path(path), [&] {
    if (size > kMostConfigBytes) fail("it is over the limit of {}", format_bytes(kMostConfigBytes));
    const SourceFile file = as_utf8({path});
    std::string text(as_text(map_file(file.path).bytes));
    if (!text.contains('\n')) std::ranges::replace(text, '\r', '\n');
    return parse_paddle_config(text);
  });
}

}  // namespace onnxq

// What transformers' image processors do with a preprocessor_config.json. The same key means
// different things to different classes, so only those in the table are read.
#include <cmath>

#include "data/image/model_recipe.h"
#include "data/image/setting_values.h"

namespace onnxq {
namespace {

/// What a `size` of one number stands for.
enum class BareSize { square, short_side, short_side_of_detr, convnext_crop };

constexpr int kPillowBilinear = 2;
constexpr int kPillowBicubic = 3;

/// A class, and its defaults for the keys that older files leave out.
struct Processor {
  std::string_view name;  ///< In lower case, without underscores or "ImageProcessor".
  BareSize size;
  int resample;
  bool can_crop = false;
  bool normalizes = true;
  bool flips_channels = false;
};

// clang-format off
constexpr auto kProcessors = std::to_array<Processor>({
    {"beit",            BareSize::square,             kPillowBicubic,  true},
    {"bit",             BareSize::short_side,         kPillowBicubic,  true},
    {"blip",            BareSize::square,             kPillowBicubic},
    {"clip",            BareSize::short_side,         kPillowBicubic,  true},
    {"conditionaldetr", BareSize::short_side_of_detr, kPillowBilinear},
    {"convnext",        BareSize::convnext_crop,      kPillowBilinear},
    {"deformabledetr",  BareSize::short_side_of_detr, kPillowBilinear},
    {"deit",            BareSize::square,             kPillowBicubic,  true},
    {"detr",            BareSize::short_side_of_detr, kPillowBilinear},
    {"dpt",             BareSize::square,             kPillowBicubic},
    {"mobilenetv1",     BareSize::short_side,         kPillowBilinear, true},
    {"mobilenetv2",     BareSize::short_side,         kPillowBilinear, true},
    {"mobilevit",       BareSize::short_side,         kPillowBilinear, true,  false, true},
    {"rtdetr",          BareSize::short_side,         kPillowBilinear, false, false},
    {"segformer",       BareSize::square,             kPillowBilinear},
    {"siglip",          BareSize::square,             kPillowBicubic},
    {"vit",             BareSize::square,             kPillowBilinear},
});
// clang-format on

const Processor& find_processor(const Settings& settings, const Settings& config) {
  const auto type = settings.get(
      "image_processor_type",
      settings.get("feature_extractor_type", config.get<std::string>("model_type", "")));
  std::string name = lowercase(type);
  std::erase(name, '_');
  name.resize(std::min({name.size(), name.find("imageprocessor"), name.find("featureextractor")}));
  const auto* found = std::ranges::find(kProcessors, name, &Processor::name);
  if (type.empty()) fail("{} names no `image_processor_type`", quote_path(settings.path()));
  if (found == kProcessors.end())
    fail("{}: onnxq does not know the image processor {}", quote_path(settings.path()),
         quote(type));
  return *found;
}

int64_t read_pixels(const Settings& settings, const char* key) {
  return checked_pixels(settings, key, settings.get(key, 0.0));
}

std::pair<int64_t, int64_t> read_height_and_width(const Settings& settings, const char* key) {
  if (!settings.has_section(key)) return {read_pixels(settings, key), read_pixels(settings, key)};
  const Settings size = settings.section(key);
  return {read_pixels(size, "height"), read_pixels(size, "width")};
}

void read_resize(const Settings& settings, const Processor& processor, ImageRecipe& recipe) {
  const Settings size = settings.section("size");
  const bool is_bare = !settings.has_section("size");
  if (is_bare ? processor.size == BareSize::square : size.has("height")) {
    std::tie(recipe.height, recipe.width) = read_height_and_width(settings, "size");
    return;
  }
  if (!is_bare && !size.has("shortest_edge")) fail_unsupported(settings, "size");
  recipe.geometry = Geometry::short_side;
  recipe.side = is_bare ? read_pixels(settings, "size") : read_pixels(size, "shortest_edge");
  if (processor.size != BareSize::short_side_of_detr) return;
  constexpr double kUsualLongest = 1333;
  if (is_bare)
    recipe.longest = checked_pixels(settings, "max_size", settings.get("max_size", kUsualLongest));
  if (size.has("longest_edge")) recipe.longest = read_pixels(size, "longest_edge");
}

/// Turns the resize in `recipe` into one that is followed by a crop of this size.
void crop_after_resize(const Settings& settings, std::pair<int64_t, int64_t> crop,
                       ImageRecipe& recipe) {
  recipe.stretches_to_crop = recipe.geometry == Geometry::stretch;
  const int64_t height = recipe.stretches_to_crop ? recipe.height : recipe.side;
  const int64_t width = recipe.stretches_to_crop ? recipe.width : recipe.side;
  if (crop.first * width != crop.second * height) fail_unsupported(settings, "crop_size");
  recipe.geometry = Geometry::crop;
  recipe.crop_rounding = CropRounding::transformers;
  recipe.crop_fraction = static_cast<double>(crop.first) / static_cast<double>(height);
  check_crop_fraction(settings, recipe.crop_fraction);
  std::tie(recipe.height, recipe.width) = crop;
}

/// Below 384, ConvNeXt's `size` is that of the crop. From there on, the image is stretched.
void read_convnext_crop(const Settings& settings, ImageRecipe& recipe) {
  constexpr int64_t kLeastStretched = 384;
  if (recipe.geometry != Geometry::short_side) fail_unsupported(settings, "size");
  const int64_t size = recipe.side;
  if (size >= kLeastStretched) {
    recipe.geometry = Geometry::stretch;
    recipe.height = recipe.width = size;
    return;
  }
  const double fraction = settings.get("crop_pct", 0.875);
  check_crop_fraction(settings, fraction);
  recipe.side = static_cast<int64_t>(static_cast<double>(size) / fraction);
  crop_after_resize(settings, {size, size}, recipe);
}

/// DPT and Depth Anything keep the image's proportions, in whole patches.
void read_patch_grid(const Settings& settings, ImageRecipe& recipe) {
  recipe.stride =
      checked_pixels(settings, "ensure_multiple_of", settings.get("ensure_multiple_of", 1.0));
  if (settings.get("do_pad", false)) fail_unsupported(settings, "do_pad");
  if (recipe.height == 0 || recipe.height != recipe.width) fail_unsupported(settings, "size");
  if (settings.get("keep_aspect_ratio", false)) {
    recipe.geometry = Geometry::nearer_side;
    recipe.side = recipe.height;
    recipe.height = recipe.width = 0;
  } else if (recipe.height % recipe.stride != 0) {
    fail_unsupported(settings, "ensure_multiple_of");
  }
}

}  // namespace

std::optional<ImageRecipe> read_processor_recipe(const Settings& settings, const Settings& config) {
  if (!settings.has("size") && !settings.has("image_processor_type")) return std::nullopt;
  const Processor& processor = find_processor(settings, config);
  if (!settings.get("do_resize", true)) fail_unsupported(settings, "do_resize");
  if (settings.has("pad_size") && settings.get("do_pad", true))
    fail_unsupported(settings, "pad_size");

  ImageRecipe recipe;
  read_resize(settings, processor, recipe);
  if (processor.size == BareSize::convnext_crop) read_convnext_crop(settings, recipe);
  if (processor.name == "dpt") read_patch_grid(settings, recipe);
  if (processor.can_crop && settings.get("do_center_crop", true))
    crop_after_resize(settings, read_height_and_width(settings, "crop_size"), recipe);

  const auto resample = settings.get<double>("resample", processor.resample);
  if (resample != kPillowBilinear && resample != kPillowBicubic)
    fail_unsupported(settings, "resample");
  recipe.interpolation =
      resample == kPillowBicubic ? Interpolation::bicubic : Interpolation::bilinear;
  if (settings.get("do_rescale", true)) recipe.scale = settings.get("rescale_factor", 1.0 / 255);
  if (recipe.scale <= 0) fail_unsupported(settings, "rescale_factor");
  if (processor.flips_channels) {
    // MobileViT has no step that normalizes, whatever its file says.
    if (settings.get("do_flip_channel_order", true)) recipe.order = ChannelOrder::bgr;
  } else if (settings.get("do_normalize", processor.normalizes)) {
    read_normalization(settings, "image_mean", "image_std", recipe);
  }
  return recipe;
}

}  // namespace onnxq

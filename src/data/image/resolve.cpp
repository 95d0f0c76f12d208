#include "data/image/resolve.h"

#include <algorithm>
#include <cmath>

#include "data/image/image.h"
#include "data/image/paddle_config.h"
#include "data/limits.h"
#include "data/reader.h"

namespace onnxq {
namespace {

/// What the model's input says about images. Sizes that it leaves free are negative.
struct StatedImage {
  ImageLayout layout = ImageLayout::nchw;
  bool has_batch_axis = true;
  int64_t channels = -1;
  int64_t height = -1;
  int64_t width = -1;
};

StatedImage stated_image(const InputSpec& input, ImageLayout layout) {
  const Shape shape = input.shape.value_or(Shape(4, -1));
  const auto fail_shape = [&](std::string_view reason) {
    fail("the model's input {} has shape {}, {}", quote(input.name), format_shape(shape), reason);
  };
  constexpr std::string_view kNoImage =
      "which is not an image of 1 or 3 channels; save the samples as .npy files instead";
  if (shape.size() != 3 && shape.size() != 4) fail_shape(kNoImage);
  const std::span axes = std::span(shape).last(3);
  const auto is_channels = [](int64_t size) { return size == 1 || size == 3; };
  if (layout == ImageLayout::unset) {
    if (is_channels(axes[0]) && is_channels(axes[2])) {
      fail_shape("in which either end could be the channels; give --layout");
    }
    const bool last = is_channels(axes[2]) || (axes[0] > 0 && !is_channels(axes[0]) && axes[2] < 0);
    layout = last ? ImageLayout::nhwc : ImageLayout::nchw;
  }
  const StatedImage stated =
      layout == ImageLayout::nchw
          ? StatedImage{layout, shape.size() == 4, axes[0], axes[1], axes[2]}
          : StatedImage{layout, shape.size() == 4, axes[2], axes[0], axes[1]};
  if (stated.channels >= 0 && !is_channels(stated.channels)) fail_shape(kNoImage);
  return stated;
}

[[noreturn]] void fail_unsaid(const std::filesystem::path& place) {
  fail_usage(
      "{} holds images, and nothing says how the model's pixels are scaled. Put its "
      "preprocessor_config.json, timm's config.json or inference.yml beside it, or give the "
      "preprocessing that it was trained with: --scale (1/255 or 1) with --mean, --std and "
      "--resize, or --preprocess if it is one of the presets in `onnxq quantize --help`",
      quote_path(place));
}

/// "224", "480x640" or "480,640".
std::pair<int64_t, int64_t> parse_size(std::string_view text) {
  const auto side = [&](std::string_view part) {
    const double size = parse_fraction(part).value_or(0);
    if (size < 1 || size > kMostPixels || size != std::floor(size)) {
      fail_usage("--size is {}; give a number of pixels, or HEIGHTxWIDTH", quote(text));
    }
    return static_cast<int64_t>(size);
  };
  const size_t separator = text.find_first_of("xX,");
  if (separator == std::string_view::npos) return {side(text), side(text)};
  return {side(text.substr(0, separator)), side(text.substr(separator + 1))};
}

void apply_geometry(const ImageOptions& options, const StatedImage& stated, ImageRecipe& recipe) {
  if (options.interpolation != Interpolation::unset) recipe.interpolation = options.interpolation;
  if (options.resize != ResizeMode::unset) {
    recipe.geometry = options.resize == ResizeMode::stretch ? Geometry::stretch
                      : options.resize == ResizeMode::crop  ? Geometry::crop
                                                            : Geometry::letterbox;
    recipe.stretches_to_crop = false;
  }
  if (options.crop_fraction) {
    recipe.crop_fraction = *options.crop_fraction;
    if (recipe.geometry != Geometry::crop) fail_usage("--crop-fraction needs --resize crop");
    if (!(recipe.crop_fraction >= 0.1 && recipe.crop_fraction <= 1)) {
      fail_usage("--crop-fraction is {}; give a number from 0.1 to 1", recipe.crop_fraction);
    }
  }
  if (!options.size.empty()) {
    std::tie(recipe.height, recipe.width) = parse_size(options.size);
    if ((stated.height > 0 && stated.height != recipe.height) ||
        (stated.width > 0 && stated.width != recipe.width)) {
      fail_usage("--size is {}x{}, but the model's height and width are {}; leave it out",
                 recipe.height, recipe.width, format_shape({stated.height, stated.width}));
    }
  }
  if (stated.height > 0) recipe.height = stated.height;
  if (stated.width > 0) recipe.width = recipe.widest = stated.width;

  if (recipe.follows_image() && recipe.height == 0 && recipe.width == 0) return;
  if (recipe.follows_image()) recipe.geometry = Geometry::stretch;
  if (recipe.height == 0 || recipe.width == 0) {
    fail_usage("the size of the images is not fixed by a model; give --size, such as 224x224");
  }
  blaming("the image size", [&] { check_image_size(recipe.width, recipe.height); });
}

void apply_list(std::string_view flag, const std::vector<double>& given, size_t channels,
                PerChannel& values) {
  if (given.empty()) return;
  if ((given.size() != 1 && given.size() != channels) ||
      !std::ranges::all_of(given, [](double value) { return std::isfinite(value); })) {
    fail_usage("{} needs one finite number, or one for each of the {}", flag,
               count_of(channels, "channel"));
  }
  for (size_t c = 0; c < values.size(); ++c) values[c] = given[c % given.size()];
}

void apply_values(const ImageOptions& options, const StatedImage& stated, ImageRecipe& recipe) {
  if (stated.channels == 1) recipe.order = ChannelOrder::grey;
  if (options.channel_order != ChannelOrder::unset) recipe.order = options.channel_order;
  if (stated.channels > 0 && std::cmp_not_equal(stated.channels, recipe.channels())) {
    fail_usage("the channel order is {}, but the model takes {}", choice_name(recipe.order),
               count_of(stated.channels, "channel"));
  }
  if (!options.scale.empty()) {
    recipe.scale = parse_fraction(options.scale).value_or(0);
    if (recipe.scale <= 0) {
      fail_usage("--scale is {}; give a positive number, or a fraction such as 1/255",
                 quote(options.scale));
    }
  }
  apply_list("--mean", options.mean, recipe.channels(), recipe.mean);
  apply_list("--std", options.deviation, recipe.channels(), recipe.deviation);
  if (std::ranges::count(recipe.deviation, 0.0) > 0) fail_usage("--std cannot be 0: it divides");
  if (recipe.channels() == 1 &&
      (recipe.mean[0] != recipe.mean[1] || recipe.deviation[0] != recipe.deviation[1])) {
    fail_usage("the preset is for colour, but the input is grey; give its --mean and --std");
  }
}

/// The usual slip is a mean for pixels of 0 to 1 with a scale for 0 to 255, or the reverse.
void warn_about_units(const ImageRecipe& recipe, const Monitor& monitor) {
  const double white = 255 * recipe.scale;
  const double mean = std::ranges::max(recipe.mean);
  if (recipe.scale > 1 || mean > white || (mean > 0 && mean < white / 100)) {
    warn(monitor, fmt::format("--scale makes pixels run from 0 to {:g}, and a mean of {:g} is then "
                              "subtracted; check that both are in the units that the model expects",
                              white, mean));
  }
}

/// Whether each level of each channel becomes nearly the same number.
bool gives_same_values(const ImageRecipe& a, const ImageRecipe& b) {
  const auto value = [](const ImageRecipe& recipe, size_t channel, double pixel) {
    return (pixel * recipe.scale - recipe.mean[channel]) / recipe.deviation[channel];
  };
  for (size_t c = 0; c < a.channels(); ++c) {
    const double two_levels = 2 * std::abs(value(a, c, 1) - value(a, c, 0));
    for (const double pixel : {0.0, 255.0}) {
      if (std::abs(value(a, c, pixel) - value(b, c, pixel)) > two_levels) return false;
    }
  }
  return a.order == b.order || a.channels() == 1;
}

/// What the other flags then change. `own` is what the model's settings say.
SourcedRecipe starting_point(const ImageOptions& options, const std::optional<SourcedRecipe>& own) {
  if (options.preset == ImagePreset::unset && !options.paddle_config.empty()) {
    return {load_paddle_config(options.paddle_config),
            quote_path(options.paddle_config.filename())};
  }
  if (own && options.preset == ImagePreset::unset && options.scale.empty()) return *own;
  ImageRecipe recipe = preset_recipe(options.preset);
  // A preset's size is only the usual one.
  if (own && own->recipe.height > 0 && !recipe.follows_image() &&
      recipe.geometry != Geometry::text_line) {
    recipe.height = own->recipe.height;
    recipe.width = own->recipe.width;
  }
  return {recipe};
}

}  // namespace

SourcedRecipe resolve_recipe(const ImageOptions& options, const InputSpec& input,
                             const std::filesystem::path& model, const std::filesystem::path& place,
                             const Monitor& monitor) {
  const StatedImage stated = stated_image(input, options.layout);
  // A model that takes bytes scales them itself.
  const bool takes_pixels = input.type == DataType::uint8;
  const bool flags_suffice = options.preset != ImagePreset::unset ||
                             !options.paddle_config.empty() || !options.scale.empty() ||
                             (takes_pixels && options != ImageOptions{});
  std::optional<SourcedRecipe> own;
  try {
    own = find_model_recipe(model, stated.height, stated.width);
  } catch (const Error& error) {
    if (!flags_suffice) {
      fail(
          "{}; give the preprocessing with --scale, --mean, --std and --resize, or save .npy files",
          error.what());
    }
  }
  if (!flags_suffice && !own) fail_unsaid(place);
  SourcedRecipe chosen = starting_point(options, own);
  ImageRecipe& recipe = chosen.recipe;
  if (takes_pixels) {
    recipe.scale = 1;
    recipe.mean.fill(0);
    recipe.deviation.fill(1);
  }
  recipe.layout = stated.layout;
  recipe.has_batch_axis = stated.has_batch_axis;
  apply_geometry(options, stated, recipe);
  apply_values(options, stated, recipe);
  warn_about_units(recipe, monitor);
  if (own && !takes_pixels && !gives_same_values(recipe, own->recipe)) {
    warn(monitor, fmt::format("the flags give the model other values than {} asks for ({}), and "
                              "verification cannot show that; unless you mean to, drop them",
                              own->source, describe_recipe(own->recipe)));
  }
  return chosen;
}

}  // namespace onnxq

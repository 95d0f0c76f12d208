#include "data/image/recipe.h"

#include <absl/strings/charconv.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <span>

namespace onnxq {
namespace {

constexpr PerChannel kImagenetMean = {0.485, 0.456, 0.406};
constexpr PerChannel kImagenetDeviation = {0.229, 0.224, 0.225};
constexpr double kToUnit = 1.0 / 255;

std::string describe_geometry(const ImageRecipe& recipe) {
  const std::string size = fmt::format("{}x{}", recipe.height, recipe.width);
  switch (recipe.geometry) {
    case Geometry::stretch: return "stretch to " + size;
    case Geometry::crop:
      return fmt::format("{}centre crop to {} (fraction {:g})",
                         recipe.stretches_to_crop ? "stretch, then " : "", size,
                         recipe.crop_fraction);
    case Geometry::letterbox:
      return fmt::format("letterbox to {} on grey {}", size, kLetterboxGrey);
    case Geometry::long_side_down:
      return fmt::format("long side at most {}, in multiples of 32", recipe.side);
    case Geometry::short_side_up:
      return fmt::format("short side at least {}, in multiples of 32", recipe.side);
    case Geometry::short_side:
      return fmt::format(
          "short side to {}{}", recipe.side,
          recipe.longest > 0 ? fmt::format(", long side at most {}", recipe.longest) : "");
    case Geometry::nearer_side:
      return fmt::format("the nearer side to {}, in multiples of {}", recipe.side, recipe.stride);
    case Geometry::text_line:
      return fmt::format("height {}, padded to {}{} wide", recipe.height,
                         recipe.widest > recipe.width ? "at least " : "", recipe.width);
  }
  return {};
}

std::optional<double> parse_number(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  double number = 0;
  // Apple's standard library lacks std::from_chars for floating point.
  const auto [end, error] = absl::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

}  // namespace

ImageRecipe preset_recipe(ImagePreset preset) {
  switch (preset) {
    case ImagePreset::imagenet:
      return {.geometry = Geometry::crop,
              .height = 224,
              .width = 224,
              .crop_fraction = 0.875,
              .scale = kToUnit,
              .mean = kImagenetMean,
              .deviation = kImagenetDeviation};
    case ImagePreset::yolo:
      return {.geometry = Geometry::letterbox,
              .height = 640,
              .width = 640,
              .interpolation = Interpolation::opencv,
              .scale = kToUnit};
    case ImagePreset::ppocr_det:
      return {.geometry = Geometry::long_side_down,
              .side = 960,
              .interpolation = Interpolation::opencv,
              .order = ChannelOrder::bgr,
              .scale = kToUnit,
              .mean = kImagenetMean,
              .deviation = kImagenetDeviation};
    case ImagePreset::ppocr_rec:
      return {.geometry = Geometry::text_line,
              .height = 48,
              .width = 320,
              .widest = 3200,
              .interpolation = Interpolation::opencv,
              .order = ChannelOrder::bgr,
              .scale = kToUnit,
              .mean = {0.5, 0.5, 0.5},
              .deviation = {0.5, 0.5, 0.5}};
    case ImagePreset::unset: break;
  }
  return {};
}

std::string describe_recipe(const ImageRecipe& recipe) {
  const auto list = [&](const PerChannel& values) {
    return fmt::format("{:g}", fmt::join(std::span(values).first(recipe.channels()), ","));
  };
  const std::string scale = recipe.scale < 1 ? fmt::format("1/{:g}", 1 / recipe.scale)
                                             : fmt::format("{:g}", recipe.scale);
  return fmt::format("{}, {} interpolation, {}, scale {}, mean {}, std {}, {}",
                     describe_geometry(recipe), choice_name(recipe.interpolation),
                     choice_name(recipe.order), scale, list(recipe.mean), list(recipe.deviation),
                     choice_name(recipe.layout));
}

std::optional<double> parse_fraction(std::string_view text) {
  const size_t slash = text.find('/');
  const std::optional<double> above = parse_number(text.substr(0, slash));
  const std::optional<double> below =
      slash == std::string_view::npos ? 1 : parse_number(text.substr(slash + 1));
  if (!above || !below || *below == 0 || !std::isfinite(*above / *below)) return std::nullopt;
  return *above / *below;
}

}  // namespace onnxq

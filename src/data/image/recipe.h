// Every step from an image to a tensor, as plain data.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "onnxq/images.h"

namespace onnxq {

enum class Geometry {
  stretch,
  crop,            ///< Cover `size / crop_fraction`, then keep the centre.
  letterbox,       ///< Fit inside, and centre on grey.
  long_side_down,  ///< PaddleOCR detectors: to at most `side`, then to multiples of 32.
  short_side_up,   ///< The same, to at least `side`.
  text_line,       ///< PaddleOCR recognizers: fit the height, and pad on the right.
  short_side,      ///< DETR: the short side to `side`, unless the long one then exceeds `longest`.
  nearer_side,     ///< DPT: whichever side is nearer to `side`, then to multiples of `stride`.
};

/// Whose arithmetic a centre crop follows. They differ in how they round its size and its corner.
enum class CropRounding { torchvision, paddle, transformers };

using PerChannel = std::array<double, 3>;

struct ImageRecipe {
  Geometry geometry = Geometry::stretch;
  int64_t height = 0;
  int64_t width = 0;
  int64_t widest = 0;  ///< How far a text line may grow beyond `width`.
  int64_t side = 0;
  int64_t longest = 0;  ///< 0 for no limit.
  int64_t stride = 1;
  double crop_fraction = 1;
  CropRounding crop_rounding = CropRounding::torchvision;
  bool stretches_to_crop = false;  ///< Each axis is resized by itself before the crop.
  Interpolation interpolation = Interpolation::bilinear;
  ChannelOrder order = ChannelOrder::rgb;
  double scale = 1;
  PerChannel mean = {0, 0, 0};  ///< In the tensor's channel order, as is `deviation`.
  PerChannel deviation = {1, 1, 1};
  ImageLayout layout = ImageLayout::nchw;
  bool has_batch_axis = true;

  size_t channels() const { return order == ChannelOrder::grey ? 1 : 3; }
  /// Whether the tensor's size depends on the image's, along both axes.
  bool follows_image() const {
    using enum Geometry;
    return geometry != stretch && geometry != crop && geometry != letterbox &&
           geometry != text_line;
  }
};

constexpr uint8_t kLetterboxGrey = 114;

ImageRecipe preset_recipe(ImagePreset preset);

/// One line that says all that the recipe does.
std::string describe_recipe(const ImageRecipe& recipe);

/// A finite number, or a quotient such as "1/255" or "1./255.".
std::optional<double> parse_fraction(std::string_view text);

}  // namespace onnxq

#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "onnxq/option.h"

namespace onnxq {

enum class ImagePreset { unset, imagenet, yolo, ppocr_det, ppocr_rec };
enum class ResizeMode { unset, stretch, crop, letterbox };
/// `bilinear` and `bicubic` smooth when they shrink, as Pillow does. `opencv` is OpenCV's
/// `INTER_LINEAR`, which does not.
enum class Interpolation { unset, bilinear, bicubic, opencv };
enum class ChannelOrder { unset, rgb, bgr, grey };
enum class ImageLayout { unset, nchw, nhwc };

constexpr auto choices(ImagePreset) {
  using enum ImagePreset;
  return std::to_array<Choice<ImagePreset>>(
      {{"imagenet", imagenet}, {"yolo", yolo}, {"ppocr-det", ppocr_det}, {"ppocr-rec", ppocr_rec}});
}

constexpr auto choices(ResizeMode) {
  using enum ResizeMode;
  return std::to_array<Choice<ResizeMode>>(
      {{"stretch", stretch}, {"crop", crop}, {"letterbox", letterbox}});
}

constexpr auto choices(Interpolation) {
  using enum Interpolation;
  return std::to_array<Choice<Interpolation>>(
      {{"bilinear", bilinear}, {"bicubic", bicubic}, {"opencv", opencv}});
}

constexpr auto choices(ChannelOrder) {
  using enum ChannelOrder;
  return std::to_array<Choice<ChannelOrder>>({{"rgb", rgb}, {"bgr", bgr}, {"grey", grey}});
}

constexpr auto choices(ImageLayout) {
  using enum ImageLayout;
  return std::to_array<Choice<ImageLayout>>({{"nchw", nchw}, {"nhwc", nhwc}});
}

/// How an image becomes a tensor of `(pixel * scale - mean) / std`. The starting point is a preset,
/// else the PaddleOCR file, else, unless `scale` is set, the model's own settings. Every other
/// member that is set overrides it.
struct ImageOptions {
  ImagePreset preset = ImagePreset::unset;
  std::filesystem::path paddle_config;
  std::string size;  ///< "224", or the height and width: "480x640".
  ResizeMode resize = ResizeMode::unset;
  std::optional<double> crop_fraction;
  Interpolation interpolation = Interpolation::unset;
  std::string scale;  ///< A number, or a fraction such as "1/255".
  std::vector<double> mean;
  std::vector<double> deviation;
  ChannelOrder channel_order = ChannelOrder::unset;
  ImageLayout layout = ImageLayout::unset;

  bool operator==(const ImageOptions&) const = default;
};

void declare_options(ImageOptions& options, auto&& declare) {
  declare(options.preset,
          Option{"preprocess", "PRESET",
                 "Turn images into tensors this way (default: as the model's settings say)"});
  declare(options.paddle_config,
          Option{"paddle-config", "FILE", "Preprocess images as this inference.yml says"});
  declare(options.size, Option{"size", "HxW", "Image size, where the model leaves it free"});
  declare(options.resize, Option{"resize", "MODE", "How images are brought to that size"});
  declare(options.crop_fraction,
          Option{"crop-fraction", "F", "The part of the short side that the centre crop keeps"});
  declare(options.interpolation, Option{"interpolation", "FILTER", "How images are resampled"});
  declare(options.scale, Option{"scale", "X", "Multiply pixels (0 to 255) by X, such as 1/255"});
  declare(options.mean, Option{"mean", "A,B,C", "Then subtract this from each channel"});
  declare(options.deviation, Option{"std", "A,B,C", "Then divide each channel by this"});
  declare(options.channel_order, Option{"channel-order", "ORDER", "The channels of the tensor"});
  declare(options.layout, Option{"layout", "AXES", "Axis order, where the model leaves it open"});
}

}  // namespace onnxq

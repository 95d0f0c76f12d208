// Sizes are rounded exactly as torchvision, transformers, Ultralytics and PaddleX round them: one
// pixel of difference would shift the whole picture.
#include "data/image/preprocess.h"

#include <algorithm>
#include <cmath>

#include "core/tensor.h"
#include "data/image/resize.h"

namespace onnxq {
namespace {

/// Where the image goes along one axis of the tensor.
struct Placement {
  AxisWindow window;
  int64_t total = window.count;
  int64_t start = 0;
};

struct Frame {
  Placement rows;
  Placement columns;
};

int64_t truncated(double size) { return std::max<int64_t>(1, static_cast<int64_t>(size)); }

/// Half to even, like Python's `round`.
int64_t rounded(double size) { return std::llrint(size); }

Frame crop_frame(double height, double width, const ImageRecipe& recipe) {
  const auto enlarged = [&](int64_t size) {
    return std::floor(static_cast<double>(size) / recipe.crop_fraction + 1e-6);
  };
  const double least_height = enlarged(recipe.height);
  const double least_width = enlarged(recipe.width);
  if (recipe.crop_rounding == CropRounding::paddle) {
    const double ratio = std::max(least_height / height, least_width / width);
    const auto floored = [&](double size, int64_t count) {
      const int64_t scaled = rounded(size * ratio);
      return Placement{{scaled, count, (scaled - count) / 2}};
    };
    return {floored(height, recipe.height), floored(width, recipe.width)};
  }
  const auto centred = [&](double scaled, int64_t count) {
    const int64_t size = truncated(scaled);
    const int64_t corner = recipe.crop_rounding == CropRounding::transformers
                               ? (size - count) / 2
                               : rounded(static_cast<double>(size - count) / 2);
    return Placement{{size, count, corner}};
  };
  if (recipe.stretches_to_crop)
    return {centred(least_height, recipe.height), centred(least_width, recipe.width)};
  return {centred(std::max(least_height, least_width * height / width), recipe.height),
          centred(std::max(least_width, least_height * width / height), recipe.width)};
}

Frame letterbox_frame(double height, double width, const ImageRecipe& recipe) {
  const double ratio = std::min(static_cast<double>(recipe.height) / height,
                                static_cast<double>(recipe.width) / width);
  const auto centred = [&](double size, int64_t total) {
    const int64_t scaled = std::max<int64_t>(1, rounded(size * ratio));
    return Placement{{scaled}, total, (total - scaled) / 2};
  };
  return {centred(height, recipe.height), centred(width, recipe.width)};
}

Frame detector_frame(double height, double width, const ImageRecipe& recipe) {
  constexpr double kLongestSide = 4000;
  static constexpr int64_t kStride = 32;
  const auto shrink_or_grow = [&](double ratio) {
    height = std::floor(height * ratio);
    width = std::floor(width * ratio);
  };
  const auto side = static_cast<double>(recipe.side);
  shrink_or_grow(recipe.geometry == Geometry::long_side_down
                     ? std::min(1.0, side / std::max(height, width))
                     : std::max(1.0, side / std::min(height, width)));
  if (std::max(height, width) > kLongestSide)
    shrink_or_grow(kLongestSide / std::max(height, width));
  const auto snapped = [](double size) {
    return Placement{{std::max(kStride, kStride * rounded(size / kStride))}};
  };
  return {snapped(height), snapped(width)};
}

Frame short_side_frame(double height, double width, const ImageRecipe& recipe) {
  const double shorter = std::min(height, width);
  const double longer = std::max(height, width);
  auto side = static_cast<double>(recipe.side);
  if (const auto longest = static_cast<double>(recipe.longest);
      longest > 0 && longer / shorter * side > longest)
    side = longest * shorter / longer;
  const auto scaled = [&](double size) {
    if (static_cast<double>(rounded(side)) == shorter) return Placement{{rounded(size)}};
    return Placement{{size == shorter ? std::max<int64_t>(1, rounded(side))
                                      : truncated(side * longer / shorter)}};
  };
  return {scaled(height), scaled(width)};
}

Frame nearer_side_frame(double height, double width, const ImageRecipe& recipe) {
  const auto side = static_cast<double>(recipe.side);
  const double ratio =
      std::abs(1 - side / width) < std::abs(1 - side / height) ? side / width : side / height;
  const auto snapped = [&](double size) {
    const int64_t strides = rounded(size * ratio / static_cast<double>(recipe.stride));
    return Placement{{recipe.stride * std::max<int64_t>(1, strides)}};
  };
  return {snapped(height), snapped(width)};
}

Frame text_line_frame(double height, double width, const ImageRecipe& recipe) {
  const double natural = static_cast<double>(recipe.height) * (width / height);
  const int64_t total = std::max(recipe.width, std::min(truncated(natural), recipe.widest));
  return {{{recipe.height}}, {{std::min(total, truncated(std::ceil(natural)))}, total}};
}

Frame frame_for(const Image& image, const ImageRecipe& recipe) {
  switch (recipe.geometry) {
    case Geometry::crop: return crop_frame(image.height, image.width, recipe);
    case Geometry::letterbox: return letterbox_frame(image.height, image.width, recipe);
    case Geometry::long_side_down:
    case Geometry::short_side_up: return detector_frame(image.height, image.width, recipe);
    case Geometry::text_line: return text_line_frame(image.height, image.width, recipe);
    case Geometry::short_side: return short_side_frame(image.height, image.width, recipe);
    case Geometry::nearer_side: return nearer_side_frame(image.height, image.width, recipe);
    case Geometry::stretch: break;
  }
  return {{{recipe.height}}, {{recipe.width}}};
}

/// ITU-R 601 luma, as in Pillow and OpenCV.
void make_grey(Image& image) {
  for (size_t i = 0; i < image.pixels.size(); i += Image::kChannels) {
    uint8_t* rgb = &image.pixels[i];
    std::fill_n(rgb, Image::kChannels, (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000);
  }
}

std::array<float, 256> value_table(const ImageRecipe& recipe, size_t channel) {
  std::array<float, 256> table{};
  for (int pixel = 0; pixel < 256; ++pixel) {
    table[pixel] = static_cast<float>((pixel * recipe.scale - recipe.mean[channel]) /
                                      recipe.deviation[channel]);
  }
  return table;
}

}  // namespace

std::array<ImageExtent, 2> locate_image(const Image& image, const ImageRecipe& recipe) {
  const auto extent = [](const Placement& axis) {
    return ImageExtent{static_cast<double>(axis.start - axis.window.first),
                       static_cast<double>(axis.window.scaled), static_cast<double>(axis.total)};
  };
  const Frame frame = frame_for(image, recipe);
  return {extent(frame.columns), extent(frame.rows)};
}

Tensor preprocess(Image image, const ImageRecipe& recipe) {
  const auto [rows, columns] = frame_for(image, recipe);
  check_image_size(columns.total, rows.total);
  if (recipe.order == ChannelOrder::grey) make_grey(image);
  image = resize(image, rows.window, columns.window, recipe.interpolation);

  const auto channels = static_cast<int64_t>(recipe.channels());
  const bool planar = recipe.layout == ImageLayout::nchw;
  Shape shape = planar ? Shape{channels, rows.total, columns.total}
                       : Shape{rows.total, columns.total, channels};
  if (recipe.has_batch_axis) shape.insert(shape.begin(), 1);
  TensorBuffer buffer = allocate_tensor(DataType::float32, std::move(shape));

  const int64_t area = rows.total * columns.total;
  const int64_t step = planar ? 1 : channels;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const std::array<float, 256> table = value_table(recipe, channel);
    float* plane = buffer.values<float>().data() + channel * (planar ? area : 1);
    // A text line is padded after it is normalized, a letterbox before.
    const float padding = recipe.geometry == Geometry::letterbox ? table[kLetterboxGrey] : 0;
    for (int64_t i = 0; i < area; ++i) plane[i * step] = padding;
    const int64_t source = recipe.order == ChannelOrder::bgr ? 2 - channel : channel;
    for (int row = 0; row < image.height; ++row) {
      float* to = plane + ((rows.start + row) * columns.total + columns.start) * step;
      for (int x = 0; x < image.width; ++x) to[x * step] = table[image.at(row, x)[source]];
    }
  }
  return std::move(buffer.tensor);
}

}  // namespace onnxq

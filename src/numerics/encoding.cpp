#include "numerics/encoding.h"

#include <cmath>
#include <limits>

#include "numerics/kernels.h"

namespace onnxq {
namespace {

constexpr float kSmallestScale = std::numeric_limits<float>::min();

int32_t saturate(double code, Codes codes) {
  return static_cast<int32_t>(std::fmin(std::fmax(code, codes.lowest), codes.highest));
}

/// Calls `visit(index, channel)` for each element.
template <class Visitor>
void for_each_element(const Tensor& tensor, const Encoding& encoding, const Visitor& visit) {
  const AxisLayout layout = layout_around(tensor.shape, encoding.axis);
  size_t index = 0;
  for (size_t block = 0; block < layout.outer; ++block) {
    for (size_t channel = 0; channel < layout.channels; ++channel) {
      for (size_t i = 0; i < layout.inner; ++i) visit(index++, channel);
    }
  }
}

}  // namespace

Range Encoding::range() const {
  return {static_cast<float>(codes.lowest - zero_point()) * scale(),
          static_cast<float>(codes.highest - zero_point()) * scale()};
}

int32_t Encoding::code_of(float value) const {
  return saturate(static_cast<double>(std::nearbyint(value / scale())) + zero_point(), codes);
}

Encoding affine_encoding(Range range, Codes codes) {
  const double scale = static_cast<double>(range.width()) / (codes.highest - codes.lowest);
  if (scale < kSmallestScale) return {codes, {1}, {0}};
  const int32_t zero_point = saturate(std::nearbyint(codes.lowest - range.lowest / scale), codes);
  return {codes, {static_cast<float>(scale)}, {zero_point}};
}

Encoding symmetric_encoding(std::span<const Range> ranges, Codes codes, std::optional<int> axis) {
  Encoding encoding{codes, {}, std::vector<int32_t>(ranges.size()), axis};
  for (const Range range : ranges) {
    const auto scale = static_cast<float>(static_cast<double>(range.magnitude()) / codes.highest);
    // An all-zero channel may have any scale. The smallest leaves the choice to its bias.
    encoding.scales.push_back(std::max(scale, kSmallestScale));
  }
  return encoding;
}

void make_room_for_bias(Encoding& weight, float input_scale, std::span<const float> bias) {
  // Kernels add the products to the bias in int32, so the bias gets only half of that range.
  constexpr double kLargestCode = 1 << 30;
  // Keeps the product of the scales, and its ratio to the output's, clear of denormal floats.
  constexpr double kSmallestProduct = 1e-30;
  for (size_t c = 0; c < std::max(bias.size(), weight.scales.size()); ++c) {
    const double magnitude = c < bias.size() ? std::abs(bias[c]) : 0;
    const double needed = std::max(magnitude / kLargestCode, kSmallestProduct) / input_scale;
    float& scale = weight.scales[c % weight.scales.size()];
    scale =
        static_cast<float>(std::clamp<double>(needed, scale, std::numeric_limits<float>::max()));
  }
}

Encoding bias_encoding(const Encoding& weight, float input_scale) {
  using Limits = std::numeric_limits<int32_t>;
  Encoding bias{{DataType::int32, Limits::min(), Limits::max()}, weight.scales, weight.zero_points};
  for (float& scale : bias.scales) scale *= input_scale;
  if (weight.axis) bias.axis = 0;
  return bias;
}

Tensor quantize(const Tensor& values, const Encoding& encoding) {
  const std::span<const float> reals = values.values<float>();
  const Codes codes = encoding.codes;
  const TensorBuffer buffer = allocate_tensor(codes.type, values.shape);
  if (codes.type == DataType::int32) {
    for_each_element(values, encoding, [&](size_t i, size_t c) {
      const double steps = std::nearbyint(static_cast<double>(reals[i]) / encoding.scales[c]);
      buffer.values<int32_t>()[i] = saturate(steps + encoding.zero_points[c], codes);
    });
  } else {
    const Grid grid{encoding.scales.data(), encoding.zero_points.data(), codes.lowest,
                    codes.highest};
    quantize_to_bytes(reals.data(), layout_around(values.shape, encoding.axis), grid,
                      buffer.values<uint8_t>().data());
  }
  return buffer.tensor;
}

Tensor dequantize(const Tensor& codes, const Encoding& encoding) {
  const Tensor wide = convert(codes, DataType::int32);
  const std::span<const int32_t> steps = wide.values<int32_t>();
  const TensorBuffer buffer = allocate_tensor(DataType::float32, codes.shape);
  const std::span<float> reals = buffer.values<float>();
  for_each_element(codes, encoding, [&](size_t i, size_t c) {
    reals[i] = static_cast<float>(int64_t{steps[i]} - encoding.zero_points[c]) * encoding.scales[c];
  });
  return buffer.tensor;
}

}  // namespace onnxq

#include "numerics/encoding.h"

#include <cmath>
#include <limits>

#include "core/derived.h"
#include "numerics/kernels.h"

namespace onnxq {
namespace {

constexpr float kSmallestScale = std::numeric_limits<float>::min();

int32_t saturate(double code, Codes codes) {
  return static_cast<int32_t>(std::fmin(std::fmax(code, codes.lowest), codes.highest));
}

size_t block_count(size_t channels, int64_t block_size) {
  return (channels + block_size - 1) / block_size;
}

/// Calls `visit(index, parameter)` for each element.
template <class Visitor>
void for_each_element(const Tensor& tensor, const Encoding& encoding, const Visitor& visit) {
  const AxisLayout layout = layout_around(tensor.shape, encoding.axis);
  const size_t stride = encoding.block_size == 0 ? 0 : 1;
  for (size_t start = 0, size = tensor.size(); start < size; start += layout.inner) {
    const size_t first = parameter_index(layout, encoding.block_size, start);
    for (size_t i = 0; i < layout.inner; ++i) visit(start + i, first + i * stride);
  }
}

/// Along the blocked axis a scale lasts for a block, and along later axes for one element.
void quantize_blocks(const Tensor& values, const Encoding& encoding, uint8_t* codes) {
  const AxisLayout layout = layout_around(values.shape, encoding.axis);
  const auto block_size = static_cast<size_t>(encoding.block_size);
  for (size_t outer = 0; outer < layout.outer; ++outer) {
    for (size_t channel = 0; channel < layout.channels; channel += block_size) {
      const size_t start = (outer * layout.channels + channel) * layout.inner;
      const size_t first = parameter_index(layout, encoding.block_size, start);
      const size_t length = std::min(block_size, layout.channels - channel);
      const Grid grid{&encoding.scales[first], &encoding.zero_points[first], encoding.codes.lowest,
                      encoding.codes.highest};
      quantize_to_bytes(
          values.values<float>().data() + start,
          layout.inner == 1 ? AxisLayout{1, 1, length} : AxisLayout{length, layout.inner, 1}, grid,
          codes + start);
    }
  }
}

bool is_signed(DataType type) {
  using enum DataType;
  return type == int4 || type == int8 || type == int16 || type == int32;
}

}  // namespace

Codes full_range(DataType type) {
  if (type == DataType::float8) return {type, -kLargestFloat8, kLargestFloat8};
  const int64_t count = int64_t{1} << bit_width(type);
  const int64_t lowest = is_signed(type) ? -count / 2 : 0;
  return {type, static_cast<int32_t>(lowest), static_cast<int32_t>(lowest + count - 1)};
}

Codes usable_codes(DataType type, bool symmetric, bool reduced) {
  Codes codes = full_range(type);
  const bool mirrors = is_signed(type) && bit_width(type) >= 8;
  if (reduced) return {type, codes.lowest / 2, mirrors ? -codes.lowest / 2 : codes.highest / 2};
  if (symmetric && mirrors) codes.lowest = -codes.highest;
  return codes;
}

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

Encoding affine_encoding(std::span<const Range> ranges, Codes codes, std::optional<int> axis) {
  Encoding encoding{.codes = codes, .axis = axis};
  for (const Range range : ranges) {
    const Encoding one = affine_encoding(range, codes);
    encoding.scales.push_back(one.scale());
    encoding.zero_points.push_back(one.zero_point());
  }
  return encoding;
}

Encoding symmetric_encoding(std::span<const Range> ranges, Codes codes, std::optional<int> axis) {
  const int32_t middle = saturate(std::nearbyint((codes.lowest + codes.highest) / 2.0), codes);
  Encoding encoding{codes, {}, std::vector(ranges.size(), middle), axis};
  for (const Range range : ranges) {
    const auto scale = static_cast<float>(2.0 * range.magnitude() / (codes.highest - codes.lowest));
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
  Encoding bias{full_range(DataType::int32), weight.scales,
                std::vector<int32_t>(weight.scales.size())};
  for (float& scale : bias.scales) scale *= input_scale;
  if (weight.axis) bias.axis = 0;
  return bias;
}

Shape parameter_shape(const Shape& shape, const Encoding& encoding) {
  if (!encoding.axis) return {};
  if (encoding.block_size == 0) return {std::ssize(encoding.scales)};
  Shape blocks = shape;
  blocks[*encoding.axis] =
      static_cast<int64_t>(block_count(shape[*encoding.axis], encoding.block_size));
  return blocks;
}

size_t parameter_index(AxisLayout layout, int64_t block_size, size_t element) {
  const size_t channel = element / layout.inner % layout.channels;
  if (block_size == 0) return channel;
  const size_t outer = element / layout.inner / layout.channels;
  return (outer * block_count(layout.channels, block_size) + channel / block_size) * layout.inner +
         element % layout.inner;
}

std::vector<Range> block_ranges(const Tensor& values, int axis, int64_t block_size) {
  const Encoding blocks{.axis = axis, .block_size = block_size};
  std::vector<Range> ranges(*checked_size(parameter_shape(values.shape, blocks)));
  const AxisLayout layout = layout_around(values.shape, axis);
  for_each_band(values, [&](const Tensor& band, size_t first_row) {
    const std::span<const float> reals = band.values<float>();
    const size_t offset = first_row == 0 ? 0 : first_row * (values.size() / values.shape[0]);
    // Along the last axis a run of elements has one block, and along another a block for each.
    const bool is_last = layout.inner == 1;
    for (size_t start = 0, length = 0; start < reals.size(); start += length) {
      length = is_last ? std::min<size_t>(block_size,
                                          layout.channels - (offset + start) % layout.channels)
                       : layout.inner;
      Range* range = &ranges[parameter_index(layout, block_size, offset + start)];
      for (const float real : reals.subspan(start, length)) {
        *range = join(*range, {real, real});
        range += is_last ? 0 : 1;
      }
    }
  });
  return ranges;
}

DataType unpacked_type(DataType type) {
  return bit_width(type) != 4 ? type : is_signed(type) ? DataType::int8 : DataType::uint8;
}

Tensor packed(const Tensor& codes, DataType type) {
  if (codes.type == type) return codes;
  const TensorBuffer buffer = allocate_tensor(type, codes.shape);
  const std::span<const std::byte> bytes = codes.bytes();
  for (size_t i = 0; i < buffer.bytes.size(); ++i) {
    const std::byte high = 2 * i + 1 < bytes.size() ? bytes[2 * i + 1] : std::byte{0};
    buffer.bytes[i] = (bytes[2 * i] & std::byte{0xf}) | high << 4;
  }
  return buffer.tensor;
}

Tensor unpacked(const Tensor& codes) {
  if (bit_width(codes.type) != 4) return codes;
  const TensorBuffer buffer = allocate_tensor(unpacked_type(codes.type), codes.shape);
  const std::span<const std::byte> bytes = codes.bytes();
  const int sign = is_signed(codes.type) ? 8 : 0;
  for (size_t i = 0; i < buffer.bytes.size(); ++i) {
    const int nibble = std::to_integer<int>(bytes[i / 2] >> (i % 2 * 4)) & 0xf;
    buffer.bytes[i] = static_cast<std::byte>((nibble ^ sign) - sign);
  }
  return buffer.tensor;
}

Tensor quantize(const Tensor& values, const Encoding& encoding) {
  if (derivation_of(values)) return quantize(computed(values), encoding);
  const std::span<const float> reals = values.values<float>();
  const Codes codes = encoding.codes;
  if (codes.type == DataType::float8) {
    std::vector<float> steps(reals.size());
    for_each_element(values, encoding,
                     [&](size_t i, size_t c) { steps[i] = reals[i] / encoding.scales[c]; });
    return convert(make_tensor(values.shape, std::move(steps)), codes.type);
  }
  const TensorBuffer buffer = allocate_tensor(unpacked_type(codes.type), values.shape);
  // Floats divide as QuantizeLinear does, but lack the digits of an int32.
  const auto fill = [&]<class Word, class Real>(std::span<Word> words, Real) {
    for_each_element(values, encoding, [&](size_t i, size_t c) {
      const double steps = std::nearbyint(static_cast<Real>(reals[i]) / encoding.scales[c]);
      words[i] = static_cast<Word>(saturate(steps + encoding.zero_points[c], codes));
    });
  };
  if (codes.type == DataType::int32) {
    fill(buffer.values<int32_t>(), double{});
  } else if (bit_width(codes.type) == 16) {
    fill(buffer.values<uint16_t>(), float{});
  } else if (encoding.block_size != 0) {
    quantize_blocks(values, encoding, buffer.values<uint8_t>().data());
  } else {
    const Grid grid{encoding.scales.data(), encoding.zero_points.data(), codes.lowest,
                    codes.highest};
    quantize_to_bytes(reals.data(), layout_around(values.shape, encoding.axis), grid,
                      buffer.values<uint8_t>().data());
  }
  return buffer.tensor;
}

Tensor dequantize(const Tensor& codes, const Encoding& encoding) {
  const TensorBuffer buffer = allocate_tensor(DataType::float32, codes.shape);
  const std::span<float> reals = buffer.values<float>();
  const auto fill = [&](auto steps) {
    for_each_element(codes, encoding, [&](size_t i, size_t c) {
      reals[i] = static_cast<float>(steps[i] - encoding.zero_points[c]) * encoding.scales[c];
    });
  };
  if (codes.type == DataType::int8) {
    fill(codes.values<int8_t>());
  } else {
    fill(convert(codes, DataType::float64).values<double>());
  }
  return buffer.tensor;
}

}  // namespace onnxq

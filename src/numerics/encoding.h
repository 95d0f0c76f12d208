// How real values map to integer codes: real = (code - zero_point) * scale.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "numerics/range.h"

namespace onnxq {

/// A storage type, and the codes of it that may be used. A reduced range is just narrower bounds.
struct Codes {
  DataType type = DataType::uint8;
  int32_t lowest = 0;
  int32_t highest = 255;

  bool operator==(const Codes&) const = default;
};

Codes full_range(DataType type);

/// The codes that a range is spread over, as in ONNX Runtime: symmetric signed ones leave out the
/// lowest (but for 4 bits), and reduced ones have a bit less.
Codes usable_codes(DataType type, bool symmetric, bool reduced);

struct Encoding {
  Codes codes;
  std::vector<float> scales;  ///< One, or one per slice along `axis`.
  std::vector<int32_t> zero_points;
  std::optional<int> axis;
  /// If not 0, each run of this many elements along `axis` has a scale, as in ONNX's blocked form.
  int64_t block_size = 0;

  bool operator==(const Encoding&) const = default;
  /// The rest are for an encoding without an axis.
  float scale() const { return scales.front(); }
  int32_t zero_point() const { return zero_points.front(); }
  /// The real values of the lowest and highest code.
  Range range() const;
  int32_t code_of(float value) const;
};

/// Spreads all the codes over `range`, with ONNX Runtime's arithmetic.
Encoding affine_encoding(Range range, Codes codes);

Encoding affine_encoding(std::span<const Range> ranges, Codes codes, std::optional<int> axis);

/// The middle code is zero, and each range's magnitude reaches both ends.
Encoding symmetric_encoding(std::span<const Range> ranges, Codes codes, std::optional<int> axis);

/// Raises weight scales until each bias, at `input_scale` times its channel's, fits in an int32.
void make_room_for_bias(Encoding& weight, float input_scale, std::span<const float> bias);

/// The only encoding of a bias that integer kernels read correctly.
Encoding bias_encoding(const Encoding& weight, float input_scale);

/// The shape of the scales of a tensor of this shape.
Shape parameter_shape(const Shape& shape, const Encoding& encoding);
/// Which scale an element has. `layout` is its tensor's, around the encoding's axis.
size_t parameter_index(AxisLayout layout, int64_t block_size, size_t element);

/// The range of each block, in the order of a blocked encoding's scales.
std::vector<Range> block_ranges(const Tensor& values, int axis, int64_t block_size);

constexpr float kLargestFloat16 = 65504;

/// The type that holds codes in memory: 4-bit ones take a byte each until they are `packed`.
DataType unpacked_type(DataType type);
Tensor packed(const Tensor& codes, DataType type);
Tensor unpacked(const Tensor& codes);
Tensor quantize(const Tensor& values, const Encoding& encoding);
Tensor dequantize(const Tensor& codes, const Encoding& encoding);

}  // namespace onnxq

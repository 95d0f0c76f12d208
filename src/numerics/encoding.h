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

struct Encoding {
  Codes codes;
  std::vector<float> scales;  ///< One, or one per slice along `axis`.
  std::vector<int32_t> zero_points;
  std::optional<int> axis;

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

/// Zero point 0, and for each range the scale that takes its magnitude to the highest code.
Encoding symmetric_encoding(std::span<const Range> ranges, Codes codes, std::optional<int> axis);

/// Raises weight scales until each bias, at `input_scale` times its channel's, fits in an int32.
void make_room_for_bias(Encoding& weight, float input_scale, std::span<const float> bias);

/// The only encoding of a bias that integer kernels read correctly.
Encoding bias_encoding(const Encoding& weight, float input_scale);

/// For 8-bit and int32 codes.
Tensor quantize(const Tensor& values, const Encoding& encoding);
Tensor dequantize(const Tensor& codes, const Encoding& encoding);

}  // namespace onnxq

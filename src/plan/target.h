// What a runtime needs in order to run a quantized model fast and right.
#pragma once

#include <string_view>

#include "numerics/encoding.h"

namespace onnxq {

struct Target {
  std::string_view name;
  Codes activations;
  Codes weights;
  /// For weights that go through the integer matrix-product kernel.
  Codes product_weights;
};

/// ONNX Runtime on any CPU. x86 fuses only uint8 activations reliably. Without VNNI it adds pairs
/// of uint8 * int8 products in a saturating int16, and 2 * 255 * 64 is the most that fits.
constexpr Target kPortableCpu{
    .name = "ort-cpu",
    .activations = {DataType::uint8, 0, 255},
    .weights = {DataType::int8, -127, 127},
    .product_weights = {DataType::int8, -64, 64},
};

}  // namespace onnxq

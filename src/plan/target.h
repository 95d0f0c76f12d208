// What a runtime needs in order to run a quantized model fast and right. Supporting another is a
// row in target.cpp.
#pragma once

#include <string_view>
#include <vector>

#include "onnxq/scheme.h"

namespace onnxq {

/// Which operators get Q/DQ pairs.
enum class Coverage {
  /// The inputs of layers, and the skip input of a residual Add.
  layer_inputs,
  /// Layers, and operators with an integer kernel on a path from one layer to another.
  regions,
  everything,
};

struct Target {
  TargetName name = TargetName::ort_cpu;
  /// It has the QLinear, dynamic and MatMulNBits operators, and fuses by ONNX Runtime's rules.
  bool is_onnx_runtime = false;
  /// The first of each is the default.
  std::vector<DataType> activation_types;
  std::vector<DataType> weight_types;
  std::vector<int> block_sizes;
  Coverage coverage = Coverage::regions;
  /// Operators that it fuses into a layer in float, although ONNX Runtime has kernels for them.
  std::vector<std::string_view> float_operators;
  /// Without VNNI, x86 adds pairs of uint8 * int8 products in a saturating int16, and 2 * 255 * 64
  /// is the most that fits.
  bool saturates = false;
  /// x86 runs int8 activations only by rewriting them to uint8.
  bool rewrites_signed_activations = false;
  bool symmetric_only = false;
  /// Integer constants must be 4 or 8 bits and go straight into a DequantizeLinear.
  bool only_dequantizes_weights = false;
  /// A product takes unsigned operands with one scale each, of which one at most has 16 bits.
  bool plain_products = false;
  bool shares_concat_scale = false;
  bool static_graph = false;
  /// Sigmoid and Tanh write 16 bits at scales that are powers of two.
  bool fixed_wide_outputs = false;
  float least_range = 0;
  /// Thinner layers gain nothing from integers.
  size_t fewest_channels = 0;
};

const Target& target_named(TargetName name);

}  // namespace onnxq

// What kind of quantized model to make: its form, its target and its encodings.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "onnxq/option.h"
#include "onnxq/tensor.h"

namespace onnxq {

enum class Format { qdq, qlinear };
enum class TargetName {
  ort_cpu,
  ort_vnni,
  ort_arm,
  tensorrt,
  qnn,
  openvino,
  wasm,
  webgpu,
  yscv,
  generic,
  cuda,
  rknn
};
enum class Symmetry { symmetric, asymmetric };

constexpr auto choices(Format /*tag*/) {
  return std::to_array<Choice<Format>>({{"qdq", Format::qdq}, {"qlinear", Format::qlinear}});
}

constexpr auto choices(TargetName /*tag*/) {
  using enum TargetName;
  return std::to_array<Choice<TargetName>>({{"ort-cpu", ort_cpu},
                                            {"ort-vnni", ort_vnni},
                                            {"ort-arm", ort_arm},
                                            {"tensorrt", tensorrt},
                                            {"qnn", qnn},
                                            {"openvino", openvino},
                                            {"wasm", wasm},
                                            {"webgpu", webgpu},
                                            {"yscv", yscv},
                                            {"generic", generic},
                                            {"cuda", cuda},
                                            {"rknn", rknn}});
}

constexpr auto choices(Symmetry /*tag*/) {
  return std::to_array<Choice<Symmetry>>(
      {{"symmetric", Symmetry::symmetric}, {"asymmetric", Symmetry::asymmetric}});
}

/// The types that codes can have.
constexpr auto choices(DataType /*tag*/) {
  using enum DataType;
  return std::to_array<Choice<DataType>>({{"uint8", uint8},
                                          {"int8", int8},
                                          {"uint16", uint16},
                                          {"int16", int16},
                                          {"uint4", uint4},
                                          {"int4", int4},
                                          {"float8", float8}});
}

enum class FloatType { float32, float16 };

constexpr auto choices(FloatType /*tag*/) {
  return std::to_array<Choice<FloatType>>(
      {{"float32", FloatType::float32}, {"float16", FloatType::float16}});
}

/// What is not set follows from the target. Nodes and operators are those of the user's model.
struct SchemeOptions {
  TargetName target = TargetName::ort_cpu;
  Format format = Format::qdq;
  bool weights_only = false;
  bool fold_at_load = false;
  bool dynamic = false;

  std::optional<DataType> activation_type;
  std::optional<DataType> weight_type;
  std::optional<int> block_size;
  std::optional<Symmetry> activation_symmetry;
  std::optional<Symmetry> weight_symmetry;
  bool per_tensor = false;
  std::vector<std::string> channel_axis;
  bool reduce_range = false;
  bool full_range = false;
  std::optional<double> min_range;
  std::filesystem::path overrides;

  std::vector<std::string> keep_fp32;
  std::vector<std::string> op_types;
  std::vector<std::string> nodes;
  std::vector<std::string> exclude_nodes;
  bool all_operators = false;

  std::vector<std::string> float_outputs;
  bool float_bias = false;
  bool keep_clamps = false;
  bool dedicated_pairs = false;
  bool weight_pairs = false;
  bool strip_inner_qdq = false;
  bool contrib_ops = false;
  bool dequantize_weights = false;
  std::optional<FloatType> float_type;
  std::vector<std::string> input_shape;
  bool per_token = false;
  bool no_fusion = false;
};

void declare_options(SchemeOptions& options, auto&& declare) {
  declare(options.target, Option{"target", "NAME", "What will run the model"});
  declare(options.format, Option{"format", "NAME", "Q/DQ pairs, or QLinear operators"});
  declare(options.weights_only,
          Option{"weights-only", "", "Quantize only the weights (the default without samples)"});
  declare(options.fold_at_load,
          Option{"fold-at-load", "",
                 "With --weights-only: restore them once (the default for ONNX Runtime)"});
  declare(
      options.dequantize_weights,
      Option{"dequantize-weights", "", "With --weights-only: restore them by DequantizeLinear"});
  declare(
      options.dynamic,
      Option{"dynamic", "", "Measure each product's input range at run time; needs no samples"});
  declare(
      options.per_token,
      Option{"per-token", "", "Like --dynamic, with a scale for each row of a product's input"});
  declare(options.no_fusion,
          Option{"no-fusion", "", "Leave attention and norms as they were exported"});
  declare(options.float_type,
          Option{"float-type", "TYPE",
                 "The type of what is not quantized; on its own, float16 only converts the model"});
  declare(options.input_shape,
          Option{"input-shape", "NAME=1x3x48x320,...",
                 "Fix the sizes of inputs (for qnn, the default is the samples')"});

  declare(options.activation_type,
          Option{"activation-type", "TYPE", "8 or 16 bits (default: the target's 8-bit type)"});
  declare(options.weight_type, Option{"weight-type", "TYPE", "The weights' codes (default: int8)"});
  declare(options.block_size,
          Option{"block-size", "N", "Inputs that share a scale, in 4-bit blocks (default: 32)"});
  declare(options.activation_symmetry,
          Option{"activation-symmetry", "KIND", "Default: asymmetric, where the target allows"});
  declare(options.weight_symmetry,
          Option{"weight-symmetry", "KIND",
                 "Default: asymmetric for blocks and for unsigned per-tensor weights"});
  declare(options.per_tensor,
          Option{"per-tensor", "", "One scale for each weight, not each channel"});
  declare(options.channel_axis,
          Option{"channel-axis", "OP=AXIS,...", "The axis of an operator's weight scales"});
  declare(options.reduce_range, Option{"reduce-range", "", "Give every constant one bit less"});
  declare(options.full_range,
          Option{"full-range", "", "Use all 8 weight bits even where AVX2 can saturate"});
  declare(options.min_range, Option{"min-range", "X", "Widen every range to at least this"});
  declare(options.overrides,
          Option{"overrides", "FILE", "JSON that sets the type, range or scale of named tensors"});

  declare(options.keep_fp32,
          Option{"keep-fp32", "SUBSTR,...",
                 "Leave in float the nodes with one of these in their name; repeatable"});
  declare(options.op_types, Option{"op-types", "OP,...", "Quantize these operators and no others"});
  declare(options.nodes, Option{"nodes", "NAME,...", "Quantize these nodes and no others"});
  declare(options.exclude_nodes, Option{"exclude-nodes", "NAME,...", "Leave these nodes in float"});
  declare(options.all_operators,
          Option{"all-operators", "", "Put pairs around operators with no integer kernel too"});

  declare(options.float_outputs,
          Option{"float-outputs", "OP,...", "These operators ask for no pair on their outputs"});
  declare(options.float_bias, Option{"float-bias", "", "Leave biases in float"});
  declare(options.keep_clamps,
          Option{"keep-clamps", "", "Keep Relu and Clip where a range could do their work"});
  declare(options.dedicated_pairs,
          Option{"dedicated-pairs", "", "One Q/DQ pair for each consumer"});
  declare(options.weight_pairs,
          Option{"weight-pairs", "", "Keep float weights, behind a Q/DQ pair"});
  declare(options.strip_inner_qdq,
          Option{"strip-inner-qdq", "", "Remove the pairs directly between weighted operators"});
  declare(
      options.contrib_ops,
      Option{"contrib-ops", "", "Use com.microsoft's Q/DQ, whose 4 and 16 bits need no opset 21"});
}

}  // namespace onnxq

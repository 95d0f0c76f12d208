#include "plan/target.h"

#include <algorithm>

namespace onnxq {
namespace {

using enum DataType;

Target onnx_runtime(TargetName name) {
  const bool is_arm = name == TargetName::ort_arm;
  return {.name = name,
          .is_onnx_runtime = true,
          .activation_types = {is_arm ? int8 : uint8, is_arm ? uint8 : int8, uint16, int16},
          .weight_types = {int8, uint8, int16, uint16, int4, uint4},
          .block_sizes = {32, 16, 64, 128, 256},
          .saturates = name == TargetName::ort_cpu,
          .rewrites_signed_activations = !is_arm};
}

}  // namespace

const Target& target_named(TargetName name) {
  static const std::vector<Target> targets{
      onnx_runtime(TargetName::ort_cpu),
      onnx_runtime(TargetName::ort_vnni),
      onnx_runtime(TargetName::ort_arm),
      {.name = TargetName::tensorrt,
       .activation_types = {int8},
       .weight_types = {int8, int4},
       .block_sizes = {64, 128},
       .coverage = Coverage::layer_inputs,
       .symmetric_only = true,
       .only_dequantizes_weights = true,
       .fewest_channels = 16},
      {.name = TargetName::qnn,
       .activation_types = {uint8, uint16},
       .weight_types = {int8, uint8},
       .coverage = Coverage::everything,
       .plain_products = true,
       .static_graph = true,
       .fixed_wide_outputs = true,
       .least_range = 1e-4F},
      {.name = TargetName::openvino,
       .activation_types = {uint8, int8},
       .weight_types = {int8, uint8},
       .float_operators = {"LeakyRelu", "Mul", "Sigmoid", "Softmax", "Where"},
       .saturates = true,
       .shares_concat_scale = true},
  };
  return *std::ranges::find(targets, name, &Target::name);
}

}  // namespace onnxq

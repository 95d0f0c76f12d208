// NVIDIA TensorRT. It fuses what follows a layer into it, in float, so only layers read codes.
#include "target/targets.h"

namespace onnxq {

Target tensorrt_target() {
  using enum DataType;
  return {.name = TargetName::tensorrt,
          .kernels = {{Form::integer, {"Conv", "ConvTranspose", "Gemm", "MatMul"}},
                      block_kernels(Form::blocks4)},
          .activation_types = {int8, float8},
          .weight_types = {int8, int4, float8},
          .block_sizes = {64, 128},
          .coverage = Coverage::layer_inputs,
          .symmetric_only = true,
          .only_dequantizes_weights = true,
          .whole_blocks = true,
          .keeps_float16 = true,
          .fewest_channels = 16};
}

}  // namespace onnxq

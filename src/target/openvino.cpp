// Intel OpenVINO. It fuses activation functions and Mul into the layer before them, in float.
#include "target/targets.h"

namespace onnxq {

Target openvino_target() {
  using enum DataType;
  return {.name = TargetName::openvino,
          .kernels = {{Form::integer, {"Conv", "ConvTranspose", "Gemm", "MatMul"}},
                      {Form::integer, {"Add", "AveragePool", "Concat", "GlobalAveragePool"}},
                      code_moving_kernels()},
          .activation_types = {uint8, int8},
          .weight_types = {int8, uint8},
          .saturates = true,
          .shares_concat_scale = true};
}

}  // namespace onnxq

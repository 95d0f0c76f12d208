// Qualcomm's HTP, through ONNX Runtime's QNN provider. Operators that have no row get pairs as well,
// since a float one would leave the NPU.
#include "target/targets.h"

namespace onnxq {

Target qnn_target() {
  using enum DataType;
  return {.name = TargetName::qnn,
       .kernels = {{Form::integer, {"Conv", "ConvTranspose", "Gemm", "MatMul"}},
                   {Form::integer, {"Add", "AveragePool", "Concat", "GlobalAveragePool", "LeakyRelu", "Mul", "Sigmoid", "Softmax", "Where"}},
                   code_moving_kernels()},
       .has_contrib_pairs = true,
       .activation_types = {uint8, uint16},
       .weight_types = {int8, uint8},
       .coverage = Coverage::everything,
       .plain_products = true,
       .static_graph = true,
       .fixed_wide_outputs = true,
       .least_range = 1e-4F};
}

}  // namespace onnxq

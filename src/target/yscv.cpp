// yscv 0.2, a runtime in Rust. It fuses no Q/DQ pairs, and its QuantizeLinear writes int8 whatever
// the model says.
#include "target/targets.h"

namespace onnxq {

Target yscv_target() {
  using enum DataType;
  return {.name = TargetName::yscv,
          .kernels = {{Form::integer, {"Conv"}}, {Form::integer, {"Clip", "Relu"}}},
          .format = Format::qlinear,
          .has_integer_operators = true,
          .folds_constants = true,
          .activation_types = {int8},
          .weight_types = {int8}};
}

}  // namespace onnxq

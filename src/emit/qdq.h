// The QDQ form: float operators between QuantizeLinear and DequantizeLinear, which a runtime fuses
// into integer kernels. Names follow ONNX Runtime's quantizer, so that its debugger reads them.
#pragma once

#include "plan/plan.h"

namespace onnxq {

Model emit_qdq(const Model& prepared, const Plan& plan);

}  // namespace onnxq

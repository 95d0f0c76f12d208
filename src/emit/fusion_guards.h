// ONNX Runtime rewrites a QDQ graph before it fuses it. These keep it from undoing the plan.
#pragma once

#include "plan/plan.h"

namespace onnxq {

void add_fusion_guards(Model& model, const Plan& plan);

}  // namespace onnxq

// Plans that need no ranges: weights only, and dynamic.
#pragma once

#include "plan/plan.h"

namespace onnxq {

Plan plan_without_ranges(const Model& model, const PlanOptions& options);

}  // namespace onnxq

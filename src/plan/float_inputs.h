// The forms of a node whose inputs are not calibrated: dynamic, in blocks, or with stored weights.
#pragma once

#include "plan/objections.h"

namespace onnxq {

/// `objection` is why the node does not read calibrated codes.
NodePlan plan_on_float_inputs(const Survey& survey, const Node& node, Objection objection);

}  // namespace onnxq

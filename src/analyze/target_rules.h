// Checking any model against what a target needs in order to run it fast and right.
#pragma once

#include "graph/model.h"
#include "onnxq/verification.h"
#include "target/target.h"

namespace onnxq {

/// In the order of the rules. Wants fresh types.
std::vector<Violation> check_target(const Model& model, const Target& target);

}  // namespace onnxq

// The tensors inside what a target runs as one kernel.
#pragma once

#include "graph/index.h"
#include "target/target.h"

namespace onnxq {

/// Those between a layer and one of the target's epilogues, and the gate of x * gate(x).
NameSet find_fused_tensors(const Target& target, const Model& model, const Index& index);

}  // namespace onnxq

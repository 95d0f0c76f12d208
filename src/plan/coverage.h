// An operator's behavior is that in ONNX Runtime. Other targets, and options, widen or narrow it.
#pragma once

#include "graph/index.h"
#include "plan/operators.h"
#include "plan/scheme.h"

namespace onnxq {

/// Whether the node gets pairs wherever it lies, rather than only between layers.
bool is_insisted_on(const Scheme& scheme, const Node& node);

Behavior behavior_under(const Scheme& scheme, const Model& model, const Index& index,
                        const Node& node);

}  // namespace onnxq

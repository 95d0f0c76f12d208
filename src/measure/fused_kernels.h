// What the runtime made of a model.
#pragma once

#include "graph/model.h"
#include "onnxq/verification.h"
#include "runtime/runtime.h"

namespace onnxq {

/// The graph that the runtime runs, after all its optimizations.
Model optimized_graph(const Runtime& runtime, const Model& model);

/// Whether a node of that graph is an integer kernel for an operator with weights.
bool is_integer_layer(const Node& node);

KernelCount count_kernels(const Model& model, const Model& optimized);

}  // namespace onnxq

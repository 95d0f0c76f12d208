// Float rewrites that keep a model's function and make it ready to quantize.
#pragma once

#include "graph/model.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Per-channel DequantizeLinear starts here.
constexpr int kWorkingOpset = 13;

/// Runs the rewrites that every model gets, and leaves the types fresh.
Model prepare(Model model, const Runtime& runtime);

/// Rewrites a prepared model further, so that its integer regions are long and unbroken.
Model prepare_for_integers(Model model);

}  // namespace onnxq

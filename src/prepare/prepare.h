// Float rewrites that keep a model's function and make it ready to quantize.
#pragma once

#include "graph/model.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Runs the rewrites that every model gets, and leaves the types fresh.
Model prepare(Model model, const Runtime& runtime);

/// Rewrites a prepared model for a plan that rounds the output of every operator.
Model prepare_for_every_operator(Model model);

}  // namespace onnxq

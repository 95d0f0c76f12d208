// Float rewrites that keep a model's function and make it ready to quantize.
#pragma once

#include "graph/model.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Runs the rewrites that every model gets, and leaves the types fresh.
Model prepare(Model model, const Runtime& runtime);

/// Rewrites a prepared model further, so that its integer regions are long and unbroken.
/// Only ONNX Runtime, which has few integer kernels, needs operators `respelled` with those.
Model prepare_for_integers(Model model, bool respelled = true);

/// Rewrites an equalized model for runtimes that fuse float arithmetic into the layer before it.
Model prepare_for_pointwise_fusion(Model model);

/// Rewrites a prepared model for a plan that rounds the output of every operator.
Model prepare_for_every_operator(Model model);

}  // namespace onnxq

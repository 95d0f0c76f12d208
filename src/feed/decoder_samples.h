// Samples for a decoder that cannot be fed by itself: one that needs its encoder's output, or the
// cache of an earlier step.
#pragma once

#include "graph/model.h"
#include "onnxq/samples.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Runs the parts of the model that lie beside `model` on `input`, and records what `model` is fed
/// on the way. Null if it is no such decoder, if a part is missing, or if `input` is its own.
Samples open_decoder_samples(const SampleInput& input, const SampleOptions& options,
                             const Model& model, const Runtime& runtime);

}  // namespace onnxq

// Samples for the speech recognizers that icefall exports for sherpa-onnx, made from recordings.
#pragma once

#include "graph/model.h"
#include "onnxq/samples.h"
#include "runtime/runtime.h"

namespace onnxq {

/// What `model` is fed while the float encoder, decoder and joiner beside it transcribe the clips.
/// Null unless `input` is audio and `model` is such a part, or a CTC model.
Samples open_transducer_samples(const SampleInput& input, const SampleOptions& options,
                                const Model& model, const Runtime& runtime);

}  // namespace onnxq

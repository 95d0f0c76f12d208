// The user's samples, as one model takes them.
#pragma once

#include "graph/model.h"
#include "onnxq/samples.h"
#include "runtime/runtime.h"

namespace onnxq {

bool is_given(const SampleInput& input);
void require_samples(const SampleInput& calibration);

/// Samples that can be fed to `model` as they are, its state included. Null if none are given.
Samples open_model_samples(const SampleInput& input, const SampleOptions& options,
                           const Model& model, const Runtime& runtime);

}  // namespace onnxq

// The same random numbers in every model and every run.
#pragma once

#include "graph/model.h"
#include "onnxq/samples.h"

namespace onnxq {

bool has_noise(const Model& model);

/// Replaces RandomNormal, RandomUniform and their `Like` forms by numbers that depend only on the
/// node's name and the sample. A float model and its quantized form can then be compared, and
/// calibration repeats exactly.
Model with_fixed_noise(Model model);

/// From the sample's first tensor alone: further ones may be state, which differs between models.
uint64_t noise_seed(const Sample& sample);

}  // namespace onnxq

// Each layer's own effect on the outputs, with the encodings that a quantized model gives it.
#pragma once

#include "analyze/pairs.h"
#include "analyze/weight_error.h"

namespace onnxq {

/// Worst first. `prepared` is `models.original` with constants and BatchNorm folded.
std::vector<LayerSensitivity> rank_layers(const Runtime& runtime, const Counterparts& models,
                                          const Model& prepared, std::span<const Pair> pairs,
                                          std::span<const WeightMatch> weights,
                                          const SampleSource& samples);

}  // namespace onnxq

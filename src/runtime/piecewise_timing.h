// The time of a model that is too large to load as its user will, with a packed copy of each
// weight.
#pragma once

#include "runtime/session.h"

namespace onnxq {

/// Milliseconds for each sample: the sum over stretches of the graph that are loaded one at a time.
/// Each holds more weights than a cache does, so they are read from memory as in a whole run.
std::vector<double> time_in_pieces(const Runtime& runtime, const Model& model,
                                   std::span<const Sample> samples, double most_weights = 64e6);

}  // namespace onnxq

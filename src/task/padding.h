// Which positions of a batch of sequences are real, and which only pad it.
#pragma once

#include "onnxq/samples.h"

namespace onnxq {

/// For each [batch, position] row of `output`, whether it is real. Empty if the sample
/// has no padding mask of that size. `output` is the float model's, and may show the mask's
/// polarity.
std::vector<bool> real_positions(const Sample& sample, const Tensor& output);

}  // namespace onnxq

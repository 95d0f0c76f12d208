// The vectors that a layer multiplies its weights with.
#pragma once

#include "graph/layer.h"

namespace onnxq {

/// A matrix of [in_channels * kernel_size, rows], for up to `most` evenly spread rows. Its inputs
/// are ordered as a Conv's weight is. A Conv's rows are centred, zero-padded windows; strides are
/// ignored, since they do not change how neighbours correlate. Inputs of one shape give rows from
/// the same places. If `real` is not empty, it says which positions may be picked.
Tensor sample_patches(const Node& node, const Layer& layer, const Tensor& input, size_t most,
                      const std::vector<bool>& real = {});

}  // namespace onnxq

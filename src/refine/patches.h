// The vectors that a layer multiplies its weights with.
#pragma once

#include "graph/layer.h"

namespace onnxq {

/// Up to `most` evenly spread rows of `in_channels * kernel_size` values, ordered as a Conv's
/// weight is. A Conv's are centred, zero-padded windows; strides are ignored, since they do not
/// change how neighbours correlate. Rows with NaN or extreme values are left out.
std::vector<float> sample_patches(const Node& node, const Layer& layer, const Tensor& input,
                                  size_t most);

}  // namespace onnxq

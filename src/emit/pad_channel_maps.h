// The HTP's compiler (onnxruntime-qnn 2.7) crashes on a 16-bit depthwise Conv of one tap with more
// than 256 channels. Equalization and a lone BatchNormalization both give such Convs.
#pragma once

#include "graph/model.h"

namespace onnxq {

/// Whether the node is such a Conv, in any width.
bool is_large_channel_map(const Model& model, const Node& node);

/// Gives each one in an emitted model three taps, of which the outer two are zero.
void pad_channel_maps(Model& model);

}  // namespace onnxq

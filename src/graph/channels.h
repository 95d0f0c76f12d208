// Which axis of a tensor holds its channels.
#pragma once

#include "graph/model.h"

namespace onnxq {

/// The tensors laid out as [batch, channels, ...]: those of convolutions and pools, and those tied
/// to them by operators that keep the layout. Elsewhere the last axis is taken for the channels.
NameSet channels_first_tensors(const Model& model);

}  // namespace onnxq

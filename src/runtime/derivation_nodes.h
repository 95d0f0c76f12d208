// Running a large model whose weights are derived, without computing them all at once.
#pragma once

#include "graph/model.h"

namespace onnxq {

/// The model with nodes that widen and scale each such weight just before it is read. The runtime
/// must be kept from folding them. Nothing if the weights are few enough to be computed beforehand.
std::optional<Model> with_derivations_as_nodes(const Model& model,
                                               uint64_t most_computed_bytes = 512'000'000);

}  // namespace onnxq

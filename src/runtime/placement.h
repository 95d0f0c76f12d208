// How the runtime split a model between a provider and the CPU. Only runtime/ includes this.
#pragma once

#include "graph/model.h"
#include "onnxq/verification.h"
#include "runtime/library.h"

namespace onnxq {

/// Nothing on the CPU, or where the runtime does not tell. `session` holds `model`.
std::optional<Placement> read_placement(const Library& library, const std::string& provider,
                                        const OrtSession* session, const Model& model);

}  // namespace onnxq

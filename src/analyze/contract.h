// What callers of a model rely on, and quantizing must leave as it was.
#pragma once

#include "graph/model.h"

namespace onnxq {

/// The inputs and outputs of the main graph, without its nodes.
Graph interface_of(const Model& model);

/// Throws an internal error unless `result` has this interface and is a well-formed model.
void check_contract(const Graph& interface, const Model& result);

}  // namespace onnxq

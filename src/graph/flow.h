// Which tensors' values flow into which, in one pass over the graph. Shape and Size read no values,
// so nothing flows through them.
#pragma once

#include <functional>

#include "graph/model.h"

namespace onnxq {

/// Whether each value that the node writes is a value of its first input.
bool selects_values(const Node& node);

/// `tensors`, the outputs of the nodes that `starts` accepts, and all that is computed from those.
NameSet tensors_downstream(const Model& model, NameSet tensors,
                           const std::function<bool(const Node&)>& starts = {});

/// `tensors` and all that they are computed from, but not by way of the nodes that `stops` accepts.
NameSet tensors_upstream(const Model& model, NameSet tensors,
                         const std::function<bool(const Node&)>& stops);

/// The tensors whose values reach a weighted operator.
NameSet tensors_feeding_layers(const Model& model);

/// Those of them that are also computed from one.
NameSet tensors_between_layers(const Model& model);

}  // namespace onnxq

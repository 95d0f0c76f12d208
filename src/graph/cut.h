// Some nodes of a model as a model of their own.
#pragma once

#include "graph/model.h"

namespace onnxq {

/// `nodes` are of the main graph, in order. `type_if_fed` gives the type of each tensor that is an
/// input to them, and `is_wanted` accepts those of their outputs that are the result's.
Model cut_out(const Model& model, std::span<const Node* const> nodes,
              const std::function<std::optional<DataType>(const std::string&)>& type_if_fed,
              const std::function<bool(const std::string&)>& is_wanted);

}  // namespace onnxq

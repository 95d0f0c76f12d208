// The operator that really makes an output, behind those that only hand its values on.
#pragma once

#include <functional>

#include "graph/index.h"

namespace onnxq {

/// Follows first inputs back from `tensor` while `passes` accepts the node. It also enters an If,
/// provided that its branches end in the same operator. Null at an input or a constant.
const Node* producer_behind(const Index& index, const std::string& tensor,
                            const std::function<bool(const Node&)>& passes);

/// The node behind any casts, changes of shape and means, which keep probabilities probabilities.
const Node* head_of(const Index& index, const std::string& tensor);

}  // namespace onnxq

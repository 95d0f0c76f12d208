// Bounds that a float model's own operators put on a tensor. A quantizer may perform them by its
// choice of range, and what it cuts off there is no error.
#pragma once

#include <limits>

#include "graph/index.h"

namespace onnxq {

struct Bounds {
  float lower = -std::numeric_limits<float>::infinity();
  float upper = std::numeric_limits<float>::infinity();

  bool operator==(const Bounds&) const = default;
};

/// The bounds that the tensor's values always keep, as after a Relu.
Bounds guaranteed_bounds(const Model& model, const Index& index, const std::string& tensor);

/// For each tensor, the bounds that it could be clamped to without changing any output, as before
/// a Relu or a hard-swish.
NameMap<Bounds> harmless_bounds(const Model& model, const Index& index);

}  // namespace onnxq

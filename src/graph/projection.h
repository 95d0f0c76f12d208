// A linear layer as exporters write it for a sequence: a MatMul, and an Add for its bias.
#pragma once

#include "graph/index.h"
#include "graph/layer.h"

namespace onnxq {

struct Projection {
  const Node* product = nullptr;
  const Node* sum = nullptr;  ///< Null without a bias.
  Layer layer;                ///< With that bias.
};

/// The projection that writes `name`, if nothing else reads its weight or its inner result.
std::optional<Projection> projection_of(const Model& model, const Index& index,
                                        const std::string& name);

}  // namespace onnxq

// A quantized model's weights against the float model's.
#pragma once

#include "analyze/counterparts.h"
#include "analyze/stored_constants.h"
#include "onnxq/debug.h"

namespace onnxq {

constexpr const char* kDiffersByDesign = "it was corrected or rescaled, so it differs by design";

struct WeightMatch {
  TensorError error;
  StoredConstant constant;
  /// The float values that the codes stand for, with whatever was folded into them.
  Tensor reference;
  /// The float model's layers or Gathers that have this as their weight.
  std::vector<const Node*> layers;
};

/// `prepared` is `models.original` with constants and BatchNorm folded. In graph order.
std::vector<WeightMatch> compare_weights(const Runtime& runtime, const Counterparts& models,
                                         const Model& prepared, std::vector<Unmatched>& unmatched);

/// The slot of a layer's weight, or of a Gather's table.
inline size_t weight_slot(const Node& node) { return node.is("Gather") ? 0 : 1; }

/// The nodes of a rewritten model, under the name of each user's node that they stand for.
NameMap<const Node*> nodes_by_source(const Model& model);

}  // namespace onnxq

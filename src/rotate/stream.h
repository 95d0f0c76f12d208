// A decoder's residual stream: the sums that layers add to, and that only RMSNorms read.
#pragma once

#include "graph/projection.h"

namespace onnxq {

/// A norm of the stream, and what reads its result.
struct StreamNorm {
  const Node* node = nullptr;
  size_t gain_slot = 1;
  std::vector<std::string> tensors;  ///< Its result, and selections of tokens from that.
  std::vector<const Node*> layers;   ///< Empty if something else reads it too.
  bool feeds_tied_layer = false;
};

struct ResidualStream {
  size_t width = 0;
  std::vector<std::string> tensors;
  std::vector<StreamNorm> norms;
  std::vector<Projection> writers;
  std::vector<const Node*> tables;
  std::vector<std::string> entries;  ///< What else is added to it, such as `inputs_embeds`.
};

/// Nothing if there is none, or if rotating it would take more than two further products.
std::optional<ResidualStream> find_stream(const Model& model, const Index& index,
                                          const NodeTest& is_kept);

}  // namespace onnxq

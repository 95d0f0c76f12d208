// Finding the parts of an output. With pixel boxes and scores in one tensor, one SQNR over the
// whole would read 76 dB with every score lost.
#pragma once

#include "graph/index.h"

namespace onnxq {

struct OutputParts {
  /// A float tensor of the output's shape that holds each element's position in `names`.
  std::string labels;
  std::vector<std::string> names;
};

/// If the tensor is put together by Concat, or scaled by very different constants, appends to
/// `nodes` a copy of that assembly which carries labels in place of values.
std::optional<OutputParts> label_parts(Model& model, const Index& index, const std::string& tensor,
                                       std::vector<Node>& nodes);

}  // namespace onnxq

// Where the window of a Conv or a pool lies on its input.
#pragma once

#include "graph/model.h"

namespace onnxq {

/// Each member has an entry for each spatial axis.
struct Window {
  Shape kernel;
  Shape strides;
  Shape dilations;
  Shape pads_before;
  Shape outputs;  ///< How many positions it takes, without `ceil_mode`.

  /// The length of input that the window spans along an axis.
  int64_t span(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
};

/// `input` is the shape of the node's input, with its batch and channels.
Window window_of(const Node& node, const Shape& input, Shape kernel);

}  // namespace onnxq

// Operators that only pick or reorder channels, through which each channel's factor can travel.
#pragma once

#include "graph/index.h"

namespace onnxq {

struct ChannelMove {
  std::string output;
  std::vector<size_t> sources;  ///< For each channel of the output, the input's.
  /// The tensors on the way, in which the channels lie along more than one axis.
  std::vector<std::string> passes;
};

/// For a Split, a Slice, or the first Reshape of a channel shuffle, whose input has `channels`
/// along `axis`. Empty for any other node.
std::vector<ChannelMove> channel_moves(const Model& model, const Index& index, const Node& node,
                                       int axis, size_t channels);

}  // namespace onnxq

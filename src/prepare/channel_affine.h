// Nodes that compute scale[c] * x + shift[c] along a channel axis.
#pragma once

#include <functional>

#include "graph/index.h"

namespace onnxq {

struct ChannelAffine {
  std::vector<float> scale;
  std::vector<float> shift;

  explicit ChannelAffine(size_t channels) : scale(channels, 1), shift(channels, 0) {}
  bool scales() const;
  bool shifts() const;
};

/// The channels of a tensor.
struct ChannelView {
  size_t channels = 0;
  int axis = 1;             ///< 1 or -1.
  std::optional<int> rank;  ///< Known whenever `axis` is 1.
};

/// The input of a BatchNormalization, or of a Mul, Add, Sub or Div by a constant; else "".
const std::string& affine_input(const Model& model, const Node& node);

/// What the node does to its `affine_input`. Nothing if it varies along another axis, changes the
/// shape, or has values that mark it as a mask.
std::optional<ChannelAffine> as_channel_affine(const Model& model, const Node& node,
                                               const ChannelView& view);

/// A constant that broadcasts `values` along axis 1, or -1, of a tensor of that rank.
Tensor channel_constant(std::vector<float> values, int axis, int rank);

/// Moves the affine nodes after `node` into it, for as long as each is the only reader of the last
/// and `accepts` it. The caller must make `node` compute the result: `total`, and then those.
ChannelAffine absorb_following_maps(
    const Model& model, const MutableIndex& index, Node& node, const ChannelView& view,
    ChannelAffine total,
    const std::function<bool(const Node& next, const ChannelAffine& with_next)>& accepts = {});

/// `second` after `first`.
ChannelAffine compose(ChannelAffine first, const ChannelAffine& second);

}  // namespace onnxq

// What each operator means for codes. Supporting another is a row in operators.cpp, and a kernel in
// the targets that have one.
#pragma once

#include "graph/model.h"
#include "numerics/range.h"
#include "target/target.h"

namespace onnxq {

enum class Role {
  none,        ///< No integer kernel.
  layer,       ///< Conv, Gemm, MatMul: the reason to quantize at all.
  table,       ///< Gather from a constant.
  holder,      ///< Has weights worth storing as codes, and no kernel for calibrated activations.
  arithmetic,  ///< Computes on codes, and has an output encoding of its own.
  movement,    ///< Moves or selects codes, so its outputs share its input's encoding.
  clamp,       ///< Relu or Clip, which a range can perform.
  rescale,     ///< Mul or Div by a positive scalar, which a scale can perform.
};

/// What an operator's rule says about one node.
struct Behavior {
  Role role = Role::none;
  /// The slots of the inputs that become codes. A layer's bias is not among them.
  std::vector<size_t> data;
  /// Why this node has no integer kernel although its operator has; else empty.
  std::string_view objection;
  /// A clamp's bounds.
  float lower = 0;
  float upper = 0;
  /// A rescale's factor.
  float factor = 1;
  /// Whether a movement makes new values between the old, so that a clamp cannot move across it.
  bool interpolates = false;
  /// Whether the kernel exists only with a quantized output.
  bool needs_output_codes = true;
  /// Whether the second input is a weight, and a third its bias, although this is no layer.
  bool normalizes = false;
  /// A holder's axis of output channels; negative from the end. Unset where that is not known.
  std::optional<int> channel_axis = -1;
  /// The output range that the kernel wants, whatever was observed.
  std::optional<Range> fixed_range;
};

Behavior behavior_of(const Model& model, const Node& node);

/// The same, as far as the target has a kernel for the node with activations of type `codes`.
Behavior behavior_on(const Target& target, const Model& model, const Node& node,
                     DataType codes = DataType::uint8);

/// Whether the operator is a layer or a holder, wherever this node's weights come from.
bool has_weights(const Node& node);

/// That, or any other node that reads a float matrix or table.
bool holds_weights(const Model& model, const Node& node);

}  // namespace onnxq

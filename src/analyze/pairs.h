// The Q/DQ pairs on a quantized model's activations.
#pragma once

#include "analyze/clamps.h"
#include "analyze/counterparts.h"
#include "numerics/encoding.h"
#include "onnxq/debug.h"

namespace onnxq {

struct Pair {
  const Node* quantize = nullptr;
  const Node* dequantize = nullptr;
  /// Who it is; no figures yet.
  TensorError label;
  /// The float model's tensor, or null.
  const TensorOrigin* origin = nullptr;
  /// The DQ's encoding, if it is constant.
  std::optional<Encoding> encoding;
  /// Where the DQ rereads another tensor's codes: its tensor is the Q's input * factor + shift.
  float factor = 1;
  float shift = 0;
  /// In the float model's units: what its operators clamp before this tensor, and after it.
  Bounds guaranteed;
  Bounds harmless;
  /// Whether it only repeats a rounding that an earlier pair made.
  bool repeats_rounding = false;
};

/// In topological order. With `op_types`, only the pairs next to one of those operators.
std::vector<Pair> find_pairs(const Counterparts& models, const std::vector<std::string>& op_types);

}  // namespace onnxq

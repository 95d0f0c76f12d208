// Rotations that keep a decoder's function: a layer that reads x R with the weight R^T W gives what
// it gave for x. A few huge channels are thereby spread over all, so that one scale suits them
// (Ashkboos et al., QuaRot, 2024).
#pragma once

#include "graph/model.h"

namespace onnxq {

struct RotationSite {
  enum class Kind {
    /// The residual stream. An RMSNorm commutes with it once its gain is in the weights.
    stream,
    /// The values of every head. They are then rotated in the cache too.
    values,
    /// One input of layers, in short runs, by a product that the model must compute.
    input
  };
  Kind kind = Kind::input;
  std::string name;                 ///< In an overrides file.
  std::vector<std::string> layers;  ///< The nodes that then read a rotated tensor.
  /// For `Kind::input`: the tensor, and the width of the runs, which is the cost of an element.
  std::string input;
  size_t width = 0;
};

constexpr std::string_view kStreamRotation = "stream";

struct RotationOptions {
  bool may_change_cache = false;
  NodeTest is_kept;  ///< The nodes whose weights must stay as they are.
  int threads = 1;
};

/// Empty unless the model has GroupQueryAttention. No layer's input is in two of them.
std::vector<RotationSite> find_rotations(const Model& model, const RotationOptions& options);

/// What a rotated tensor's name ends in. It stands for no tensor of the user's.
constexpr std::string_view kRotatedSuffix = "_rotated";

Model rotate(Model model, std::span<const RotationSite> sites, const RotationOptions& options);

}  // namespace onnxq

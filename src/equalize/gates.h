// Gated activations, x * g(x), in any spelling: hard-swish, SiLU and their kin.
#pragma once

#include "calibrate/statistics.h"
#include "graph/index.h"

namespace onnxq {

struct Gate {
  const Node* entry = nullptr;  ///< The node through which the gate reads x.
  const Node* product = nullptr;
  float dead_below = 0;  ///< Below this x, the product is zero or as good as zero.
};

/// If only a gate, and the product with it, read `tensor`.
std::optional<Gate> gate_on(const Model& model, const Index& index, const std::string& tensor);

/// Whether `tensor` comes from a Sigmoid or a Clip, up to scalar factors.
bool is_gate_output(const Model& model, const Index& index, const std::string& tensor);

/// Cuts the ranges of `model`'s tensors to what their readers can tell apart. `unscaled` is the
/// model before equalization, where the gates are still plain to see.
void trim_ranges(Statistics& statistics, const Model& model, const Model& unscaled);

}  // namespace onnxq

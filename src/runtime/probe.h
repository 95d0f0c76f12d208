// Probes: operators inside the graph that show tensors to us while they are still in cache, so that
// no activation has to be kept.
#pragma once

#include <functional>
#include <span>

#include "graph/model.h"

namespace onnxq {

/// The tensors that one probe sees together.
using Probe = std::vector<std::string>;

/// Called with a probe's position in the list and its tensors, which are only valid in the call.
/// A probe in a loop is called on every iteration, and one in a branch not taken is not called.
using Observer = std::function<void(size_t probe, std::span<const Tensor> tensors)>;

/// Adds the probes. The runtime runs them in the order given, each as early as it can, so list
/// them in topological order. Of a probe's tensors, the first must be in the innermost graph.
void add_probes(Model& model, std::span<const Probe> probes);

/// A node that writes floats in the shape of `like`: standard normal ones, or uniform from 0 to 1.
/// They follow from `seed` and the sample.
Node make_noise_node(Model& model, const std::string& like, bool is_normal, uint64_t seed);

}  // namespace onnxq

// Models that carry state from one run to the next, through pairs of an output and an input.
#pragma once

#include "graph/model.h"
#include "onnxq/samples.h"
#include "runtime/runtime.h"

namespace onnxq {

struct StateLink {
  size_t output = 0;  ///< Positions in the model's graph.
  size_t input = 0;
};

/// Reads entries of the form `OUT=IN`.
std::vector<StateLink> parse_state_links(const std::vector<std::string>& entries,
                                         const Model& model);

/// Runs `model` over the samples in order, starting from zeros, and gives each sample the state
/// that it was run with. The states wait on disk, so that later passes can take the samples in any
/// order and in parallel. Without links, returns `samples`.
Samples record_state(const Runtime& runtime, const Model& model, const Samples& samples,
                     const std::vector<StateLink>& links);

}  // namespace onnxq

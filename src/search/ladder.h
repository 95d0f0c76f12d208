// Changes of form in the order in which a budget should take them: the best bargains first.
#pragma once

#include "search/allocate.h"

namespace onnxq {

/// Each rung changes a few nodes, on top of the rungs before it.
using Ladder = std::vector<Assignments>;

/// Out of the integers, then from 4 to 8 bits, then to float weights, for all but the last weight.
Ladder ladder_to_accuracy(const Draft& draft, const Workload& workload, const Noise& noise);

/// From 8-bit activations to 16 bits, and in the end for every node.
Ladder ladder_to_width(const Draft& draft, const Workload& workload, const Noise& noise);

/// To 4 bits, for the layers that have 4-bit blocks in `smallest`, where `noise` was measured.
Ladder ladder_to_size(const Draft& smallest, const Noise& noise);

/// Nodes that the user assigned a form keep it.
Assignments climb(Assignments start, std::span<const Assignments> rungs);

constexpr std::string_view kAssignedByUser = "named by --overrides";

}  // namespace onnxq

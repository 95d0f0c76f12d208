// The range that each tensor of the integer regions should be encoded for.
#pragma once

#include "plan/regions.h"

namespace onnxq {

/// The tensors whose range is not simply the calibrated one: those that only go on to a clamp, and
/// those that must share a scale.
NameMap<Range> adjust_ranges(const Survey& survey, const Regions& regions);

/// The output range that the node's kernel dictates, whatever was observed.
std::optional<Range> dictated_range(const Survey& survey, const Node& node);

}  // namespace onnxq

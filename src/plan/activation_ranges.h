// The range that each tensor of the integer regions should be encoded for.
#pragma once

#include "plan/regions.h"

namespace onnxq {

/// The tensors whose range is not simply the calibrated one: those that only go on to a clamp, and
/// those that must share a scale.
NameMap<Range> adjust_ranges(const Survey& survey, const Regions& regions);

/// The output range that the node's kernel dictates, whatever was observed.
std::optional<Range> dictated_range(const Survey& survey, const Node& node);

/// For attention scores with a mask added: a range whose lowest code does the mask's work.
std::optional<Range> range_of_masked_scores(const Survey& survey, const std::string& name);

}  // namespace onnxq

// The overrides that would repeat a run, and what a run takes from them.
#pragma once

#include "choose/choose.h"

namespace onnxq {

/// The tensors that `given` describes as they are in the user's model, rather than once equalized.
std::vector<std::string> unscaled_tensors(const Overrides& given);

Overrides overrides_of(const Quantization& result, Effort effort, const Overrides& given);

/// For a run that has no other source of ranges.
Statistics statistics_of(const Overrides& overrides);

/// Extends those to the tensors that get their encoding from another, and so have no override.
void hand_statistics_down(const Model& prepared, Statistics& statistics);

void warn_of_idle_overrides(const Job& job, const Overrides& overrides, const Model& model,
                            const Plan& plan);

/// Whether a calibrated run saved them. If all its layers ran in float, they hold no range.
bool replays_calibration(const Overrides& overrides);

}  // namespace onnxq

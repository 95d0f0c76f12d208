// Plain warnings about a finished run, each with the next thing to try.
#pragma once

#include "onnxq/quantize.h"

namespace onnxq {

std::vector<std::string> advise(const QuantizeReport& report, const SchemeOptions& options);

/// A flag with its value, for a budget that is clearly better than this result.
std::string suggest_budget(const std::vector<OutputError>& outputs,
                           const std::optional<TaskScore>& task);

}  // namespace onnxq

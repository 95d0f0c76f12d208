// Why the worst layers are bad, in words, and what to run next.
#pragma once

#include "onnxq/debug.h"

namespace onnxq {

/// Fills the report's findings and command from its figures. `samples` is how the command gives
/// the calibration samples.
void diagnose(DebugReport& report, const std::string& samples);

}  // namespace onnxq

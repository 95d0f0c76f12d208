// Why the worst layers are bad, in words, and what to run next.
#pragma once

#include "onnxq/debug.h"

namespace onnxq {

/// Adds the findings that the report's figures support.
void diagnose(DebugReport& report);

}  // namespace onnxq

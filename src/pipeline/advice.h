// Plain warnings about a finished run, each with the next thing to try.
#pragma once

#include "onnxq/quantize.h"

namespace onnxq {

std::vector<std::string> advise(const QuantizeReport& report, const SchemeOptions& options);

}  // namespace onnxq

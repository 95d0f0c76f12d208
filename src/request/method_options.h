// The options that say how ranges are calibrated.
#pragma once

#include "onnxq/method.h"
#include "runtime/job.h"

namespace onnxq {

void check_percentile(double percentile);

/// A percentile other than the default, given without a method, asks for that method.
std::optional<Method> choose_method(const Job& job, std::optional<Method> method,
                                    double percentile);

}  // namespace onnxq

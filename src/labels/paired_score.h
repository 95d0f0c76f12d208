// From both models' marks to their scores, and how far chance could move the difference.
#pragma once

#include "labels/judge.h"

namespace onnxq {

/// For the metric with that number. The marks are by sample.
LabelScore paired_score(const Metric& metric, size_t number, const std::vector<Marks>& of_float,
                        const std::vector<Marks>& of_quantized);

}  // namespace onnxq

// Choosing, inside the range that was observed, the range to quantize to.
#pragma once

#include "numerics/histogram.h"
#include "numerics/range.h"

namespace onnxq {

/// Cuts both sides at the magnitude below which `percentile` percent of the values lie.
Range percentile_range(const Histogram& histogram, Range observed, double percentile);

/// The range whose `levels` codes give the least expected squared error.
Range least_error_range(const Histogram& histogram, Range observed, int levels);

/// The range whose `levels` codes give the least Kullback-Leibler divergence from the values
/// (Migacz, "8-bit Inference with TensorRT", 2017).
Range least_divergence_range(const Histogram& histogram, Range observed, int levels);

/// The share of the values that lie outside `range`.
double share_outside(const Histogram& histogram, Range range);

}  // namespace onnxq

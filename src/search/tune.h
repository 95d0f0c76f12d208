// Choosing by what is faster on this machine. Nothing else decides by the clock.
#pragma once

#include "search/candidate.h"

namespace onnxq {

/// Allocates by the target's costs, as they are and as they would be if this machine's integers
/// were faster or slower. Times each result, and returns the fastest. `start` has every layer in
/// integers that can be.
Recipe tune(const Runtime& runtime, const Recipe& start, const Sample& sample);

/// How many times faster than `baseline` the draft runs.
double measure_speedup(const Runtime& runtime, const Model& baseline, const Draft& draft,
                       const Sample& sample);

}  // namespace onnxq

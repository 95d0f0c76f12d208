// Keeping integers only where they are faster on this machine. Nothing else decides by the clock.
#pragma once

#include "refine/candidate.h"

namespace onnxq {

/// Returns to float the stretches of layers that run faster that way.
Recipe tune(const Runtime& runtime, Recipe recipe, const Sample& sample);

/// The recipe with every layer in float and its weights in 8 bits, which runs at float speed.
Recipe without_integers(Recipe recipe);

/// How many times faster than `baseline` the draft runs.
double measure_speedup(const Runtime& runtime, const Model& baseline, const Draft& draft,
                       const Sample& sample);

}  // namespace onnxq

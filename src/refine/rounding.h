// Error-compensating rounding (GPTQ: Frantar et al., 2023). Weights are rounded one input at a
// time, and each error is passed on to the weights of the inputs that correlate with that one.
#pragma once

#include "onnxq/samples.h"
#include "refine/draft.h"
#include "runtime/runtime.h"

namespace onnxq {

/// By node name, a weight that lies on its encoding's grid.
using RoundedWeights = NameMap<Tensor>;

struct RoundingEffort {
  /// Inputs make up for each other only within blocks of at most this many. That bounds memory and
  /// time, and a wider block needs more rows to estimate it.
  size_t widest_block;
  size_t rows;  ///< Per layer, over all samples.
  size_t samples;
};
constexpr RoundingEffort kQuickRounding{144, 1024, 16};
constexpr RoundingEffort kThoroughRounding{1152, 16384, 128};

/// For Conv, Gemm and MatMul in integers or with 4-bit weights, from what they read in the float
/// model.
RoundedWeights round_weights(const Runtime& runtime, const Draft& draft,
                             const SampleSource& samples, const RoundingEffort& effort);

/// Gives them to the layers that are still such in this draft.
void use_rounded_weights(Draft& draft, const RoundedWeights& weights);

}  // namespace onnxq

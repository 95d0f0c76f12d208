// One pass in graph order that fits every layer's weights and bias to samples. It carries the float
// and the quantized activations, so that each layer also makes up for the errors before it.
#pragma once

#include "fit/draft.h"
#include "onnxq/samples.h"

namespace onnxq {

struct FitEffort {
  size_t samples = 0;
  /// Inputs make up for each other only within blocks of at most this many. That bounds memory and
  /// time, and a wider block needs more rows to estimate it.
  size_t widest_block = 0;
  size_t rows = 0;  ///< At most, for each layer over all samples.
};
constexpr FitEffort kQuickFit{32, 288, 8192};
constexpr FitEffort kThoroughFit{128, 1152, 16384};

/// Changes the constants of `draft`, which was planned from `exact`. Its weights then lie on their
/// encodings' grids. `samples` are all used.
void fit_layers(const Runtime& runtime, const Model& exact, const SampleSource& samples,
                const FitEffort& effort, Draft& draft);

}  // namespace onnxq

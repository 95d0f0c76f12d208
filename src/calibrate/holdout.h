// Samples to fit on, and others to judge on.
#pragma once

#include "onnxq/samples.h"
#include "runtime/runtime.h"

namespace onnxq {

struct Split {
  Samples fit;
  Samples held_out;
};

/// Holds out a share of the samples, and at most `most`, by index. Copies of a sample are left out,
/// since one on each side would flatter the result. The steps of one stream stay on one side. If
/// there are too few, all serve for both.
Split split_samples(const Runtime& runtime, const Samples& samples, size_t most);

/// At most `count` samples, evenly spread.
Samples spread_of(const Samples& samples, size_t count);

}  // namespace onnxq

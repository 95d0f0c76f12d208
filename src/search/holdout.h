// Samples to fit on, and others to judge on.
#pragma once

#include "onnxq/samples.h"

namespace onnxq {

struct Split {
  Samples fit;
  Samples held_out;
};

/// Holds out a fifth of the samples, and at most `most`, by index. Under four, all serve for both.
Split split_samples(const Samples& samples, size_t most);

/// At most `count` samples, evenly spread.
Samples spread_of(const Samples& samples, size_t count);

}  // namespace onnxq

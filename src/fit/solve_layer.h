// One layer's codes and bias from the summary of its input. Rounding makes up for its own errors
// (GPTQ, Frantar et al., 2023). The weight is read some outputs at a time, and never held whole.
#pragma once

#include "fit/solve_inputs.h"
#include "numerics/encoding.h"

namespace onnxq {

struct FittedLayer {
  Tensor codes;              ///< Unpacked.
  std::vector<float> shift;  ///< What to add to the float layer's bias.
};

/// Blocks of `encoding` get the ranges with the least error.
FittedLayer solve_layer(const Layer& layer, Encoding& encoding, const InputSummary& input,
                        bool has_bias, const Device& device, int threads);

}  // namespace onnxq

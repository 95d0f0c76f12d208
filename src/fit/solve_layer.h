// The weights and bias with which a quantized layer best gives the float layer's output.
#pragma once

#include "fit/moments.h"
#include "numerics/encoding.h"

namespace onnxq {

struct FittedLayer {
  Tensor weight;             ///< On the encoding's grid.
  std::vector<float> shift;  ///< To add to the float layer's bias.
};

/// Refits the weights by least squares where there are rows enough (as in Qronos: Zhang et al.,
/// 2025), rounds them so that each error is made up for by the weights of correlated inputs (GPTQ:
/// Frantar et al., 2023), and with `has_bias` cancels the mean error that is left.
FittedLayer solve_layer(const Layer& layer, const Encoding& encoding, const Moments& moments, bool has_bias, const Multiplier& multiplier, int threads);

}  // namespace onnxq

// With 16 codes, a block does better to clip its extremes a little and take finer steps.
#pragma once

#include "graph/layer.h"
#include "numerics/encoding.h"

namespace onnxq {

/// Gives each block of a product's weight the scale and zero point with the least squared error, in
/// which each input counts by its `importance`. A symmetric encoding stays symmetric.
void search_block_ranges(const Layer& layer, std::span<const float> importance, int threads,
                         Encoding& encoding);

}  // namespace onnxq

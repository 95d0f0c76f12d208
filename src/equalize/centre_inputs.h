// A kernel for blocks of weights rounds its input too, with one step for each block. Where a few
// channels carry a large offset, as before GPT-2's output layer, the others get no precision. So
// the mean m is taken out first, and its share is added back exactly: x W = (x - m) W + m W.
#pragma once

#include <functional>

#include "graph/model.h"
#include "onnxq/samples.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Centres the input of each product that `accepts` names, if no other layer follows it and the
/// mean holds most of that input's energy. Nothing if there is no such product.
std::optional<Model> centre_last_inputs(const Runtime& runtime, const Model& model,
                                        const SampleSource& samples,
                                        const std::function<bool(const Node&)>& accepts);

}  // namespace onnxq

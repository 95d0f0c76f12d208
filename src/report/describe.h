// A result as its user sees it: its form, and what became of each layer.
#pragma once

#include "choose/choose.h"

namespace onnxq {

/// `quantized` is the finished model of `result`.
void describe_result(const Runtime& runtime, const Quantization& result, const Model& quantized,
                     QuantizeReport& report);

}  // namespace onnxq

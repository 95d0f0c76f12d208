// Every quantized form, spelled as float operators between QuantizeLinear and DequantizeLinear.
#pragma once

#include "graph/model.h"

namespace onnxq {

/// Undoes the fusion of QLinear, dynamic and MatMulNBits operators, so that the values before each
/// rounding exist and one analysis serves all forms. Names follow those of the QDQ form. `original`
/// tells which weights were stored transposed.
Model lift_to_qdq(Model quantized, const Model& original);

}  // namespace onnxq

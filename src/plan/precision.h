// Tensors for which 8 bits cannot serve, whatever their range, because of what reads them.
#pragma once

#include "graph/index.h"

namespace onnxq {

struct PrecisionNeeds {
  /// By tensor, the operator that would magnify its error. Sin, Cos and Exp turn an absolute error
  /// into a relative one, and Log needs the digits of values near zero.
  NameMap<std::string> magnified;
  /// Computed into boxes, grids, indices or additive masks. A layer may estimate these, but a
  /// constant among them is exact on purpose.
  NameSet positions;
  /// On their way to being an operand that a layer multiplies its input with.
  NameSet weights;
};

PrecisionNeeds find_precision_needs(const Model& model, const Index& index);

}  // namespace onnxq

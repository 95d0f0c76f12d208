// Which tensors can be float16, whose largest number is 65,504 and which has three decimal digits.
#pragma once

#include "calibrate/statistics.h"
#include "plan/scheme.h"

namespace onnxq {

/// By the user's names. `measured` has the ranges of whichever tensors there were samples for. A
/// node runs in float16 if all its outputs are among these, so what reads a large tensor is left
/// out too.
NameSet find_half_tensors(const Model& prepared, const Scheme& scheme, const Statistics& measured);

/// For a model that came in float16: all but those that its author left in float32.
NameSet half_tensors_as_in(Model original, const Model& prepared);

}  // namespace onnxq

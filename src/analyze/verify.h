// Running the quantized model as its user will, beside the float one.
#pragma once

#include "graph/model.h"
#include "onnxq/samples.h"
#include "onnxq/verification.h"
#include "runtime/runtime.h"

namespace onnxq {

/// `original` is the user's model, which `prepared` was rewritten from. `own_state` is `samples` as
/// the quantized model gets them, which differs only if it carries state from one to the next.
Verification verify(const Runtime& runtime, const Model& original, const Model& prepared,
                    const Model& quantized, const SampleSource& samples,
                    const SampleSource& own_state);

}  // namespace onnxq

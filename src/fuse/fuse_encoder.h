// Replacing the attention of a model without a cache by MultiHeadAttention.
#pragma once

#include "fuse/fuse_decoder.h"
#include "onnxq/samples.h"

namespace onnxq {

/// `given` is a prepared model without a cache. The result was compared with it on padded batches
/// of made-up text, or else on some of `samples`, which may be null.
Fusion fuse_encoder(const Runtime& runtime, const Model& given, const Samples& samples,
                    const FusionOptions& options);

}  // namespace onnxq

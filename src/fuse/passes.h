// The steps of fusing a decoder, in the order in which they run, and the one for an encoder.
#pragma once

#include "fuse/encoder_attention.h"
#include "fuse/fuse_decoder.h"

namespace onnxq {

/// A copy of `model` with a GroupQueryAttention for each site. The sites point into `model`.
Model write_attention(const Model& model, std::span<const AttentionSite> sites,
                      const FusionOptions& options);

/// Gives Reshapes constant targets, or removes them, by the shapes that trials show. A Gemm between
/// two of them becomes a MatMul.
void tidy_reshapes(Model& model, const Runtime& runtime);

/// Makes one product of those for the queries, keys and values, where attention reads them
/// directly.
void pack_projections(Model& model, const NodeTest& is_kept);

/// Joins each RMSNormalization with the Add of the residual stream before it.
void fuse_skips(Model& model);

/// A copy of `model` with a MultiHeadAttention for each of `attentions`, which point into it.
Model write_encoder_attention(const Model& model, std::span<const EncoderAttention> attentions,
                              const FusionOptions& options);

}  // namespace onnxq

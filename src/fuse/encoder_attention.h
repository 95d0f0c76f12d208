// What MultiHeadAttention needs to know of an attention without a cache. The shapes of a run tell
// where each exporter's Reshapes and Transposes put the heads.
#pragma once

#include "fuse/attention_sites.h"

namespace onnxq {

/// The queries, keys, values or results.
struct HeadTensor {
  std::string name;
  /// Makes it [batch, tokens, heads, size]. Empty if it is that already, or `is_flat`.
  Shape permutation;
  bool is_flat = false;  ///< It is [batch, tokens, heads * size].

  bool operator==(const HeadTensor&) const = default;
};

struct EncoderAttention {
  const AttentionSite* site = nullptr;
  std::array<HeadTensor, 3> operands;
  HeadTensor result;
  int64_t heads = 0;
  int64_t head_size = 0;
  float scale = 1;
  /// The nodes between the product and the Softmax, in order. On scores of zero they give the bias.
  std::vector<const Node*> steps;
  /// [batch, heads, queries, keys], in each trial.
  std::vector<Shape> score_shapes;
};

/// The tensors whose shapes the next function needs, and those whose values it needs too.
std::pair<NameSet, NameSet> tensors_to_trace(const Model& model,
                                             std::span<const AttentionSite> sites,
                                             const NameSet& signals);

/// Throws if the operator cannot stand for the site, or the trials disagree on how.
EncoderAttention read_encoder_attention(const Model& model, const Index& index,
                                        const NameSet& signals, std::span<const Tape> tapes,
                                        const AttentionSite& site);

}  // namespace onnxq

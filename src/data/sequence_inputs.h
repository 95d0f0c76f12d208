// The inputs of language and speech models, known by the names that exporters give them, and the
// values of those that follow from the sequence itself.
#pragma once

#include "data/reader.h"

namespace onnxq {

enum class InputRole {
  other,
  tokens,
  embeddings,  ///< The tokens, once another model has looked them up.
  waveform,
  mask,
  positions,
  cache_positions,  ///< Like `positions`, without a batch axis.
  token_types,
  cache,          ///< The keys or values of earlier tokens.
  encoder_cache,  ///< Those of the encoder's output, which stay the same from step to step.
  state,          ///< What a convolutional or recurrent layer keeps, in a fixed size.
  kept_logits,    ///< For how many of the last tokens logits are wanted; 0 for all.
  cache_switch,   ///< Picks the branch of a merged decoder.
  encoder_states,
  encoder_mask,
};

InputRole role_of(const InputSpec& input);

/// The first input with the role, or null. Failing a known name, the tokens are the only
/// [batch, position] input of integers that has no other role.
const InputSpec* find_role(const InputSpecs& inputs, InputRole role);

/// Whether a decoder reads what an encoder gave, directly or from its cache.
bool follows_encoder(const InputSpecs& inputs);

/// The input whose first two axes are the batch and the positions, or null.
const InputSpec* find_sequence(const InputSpecs& inputs);

/// For a cache whose size is not fixed.
Shape cache_shape(const InputSpec& cache, int64_t batch, int64_t length);

/// The inputs that `fill_inputs` can make.
std::vector<std::string> fillable_names(const InputSpecs& inputs);

/// `inputs`, where a sample may leave out those.
InputSpecs with_fillable_optional(const InputSpecs& inputs);

/// Adds the masks, positions, token types and empty caches that `sample` lacks. Its tensors must
/// already fit `inputs`.
Sample fill_inputs(Sample sample, const InputSpecs& inputs);

/// How many earlier tokens the sample's cache holds.
int64_t cached_length(const Sample& sample, const InputSpecs& inputs);

/// Null if `sample` has none of that name.
const Tensor* find_tensor(const Sample& sample, std::string_view name);

}  // namespace onnxq

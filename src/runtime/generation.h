// The runs that a decoder makes while it generates, as samples for it.
#pragma once

#include "runtime/decoder.h"

namespace onnxq {

struct Decoders {
  Decoder first;                  ///< Takes a sequence and no cache.
  std::optional<Decoder> cached;  ///< Takes a token and the cache. Without it, `first` starts anew.
};

struct Generation {
  Sample whole;               ///< For `first`: all the tokens at once.
  std::vector<Sample> steps;  ///< For `cached`: one for each token after the prompt.
  Tokens tokens;              ///< If they were generated: the prompt and those.
};

/// Throws for a batch of several.
void require_one_sequence(const Tensor& tensor);

/// What a decoder needs of the encoder, which has these `inputs`, for the sample `source`.
Sample encode_context(const Session& encoder, const InputSpecs& inputs, const Sample& source);

/// Takes the most likely token at each step. `context` is what the encoder gave.
Generation decode_greedily(const Decoders& decoders, const Sample& context,
                           const GenerationRules& rules);

/// Steps through the last `steps` of `tokens`, as if the model had generated them.
Generation follow_tokens(const Decoders& decoders, const Tokens& tokens, size_t steps);

}  // namespace onnxq

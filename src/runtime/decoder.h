// Running a language model's decoder one step after another.
#pragma once

#include "data/generation_rules.h"
#include "data/reader.h"
#include "runtime/session.h"

namespace onnxq {

/// One run of a decoder.
struct DecoderStep {
  Sample inputs;
  Sample outputs;
};

class Decoder {
 public:
  Decoder(const Model& model, Session session);

  /// The inputs for `tokens` with an empty cache. `context` is what an encoder gave, if anything.
  Sample first_inputs(const Tokens& tokens, Sample context) const;
  /// The inputs for the token after `before`, which another decoder of the model may have run.
  Sample next_inputs(int64_t token, const DecoderStep& before) const;
  /// With a token for each sequence of a batch. An empty `before` starts them.
  Sample next_inputs(const Tokens& batch, const DecoderStep& before) const;

  DecoderStep run(Sample inputs) const;

 private:
  Sample complete(Sample sample, Tensor tokens) const;

  InputSpecs inputs_;
  std::vector<std::string> outputs_;
  Session session_;
};

/// The logits of the step's last position.
std::vector<float> last_logits(const DecoderStep& step);

}  // namespace onnxq

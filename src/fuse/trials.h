// Runs of a model, by which its attention is understood and a rewrite of it is checked.
#pragma once

#include "data/reader.h"
#include "runtime/session.h"

namespace onnxq {

/// Where a lone sequence, or all but the first of a batch, have two tokens of padding.
enum class Padding { none, left, right };

struct Trial {
  int64_t batch = 1;
  int64_t length = 1;
  int64_t past = 0;  ///< The tokens in the cache.
  Padding padding = Padding::none;
  /// Added to `position_ids`, since some rotary embeddings change their frequencies far out.
  int64_t position_offset = 0;
  Sample given;  ///< For a model that reads no text, all its inputs.
};

/// With one sequence, if the model takes no more.
Trial fit_trial(const InputSpecs& inputs, Trial trial);

/// Seeded random tokens and cache entries.
Sample make_trial(const InputSpecs& inputs, const Trial& trial);

/// Seeded random numbers for inputs whose sizes are fixed, but for the batch. Throws for others.
Sample draw_sample(const InputSpecs& inputs);

/// What a model gave for a trial. Of a cache, only the new tokens are kept.
struct TrialResult {
  Trial trial;
  std::vector<Tensor> outputs;
};

TrialResult keep_result(const Model& model, const Trial& trial, const std::vector<Tensor>& outputs);

/// Says how `model` differs from the one that gave `wanted`, padding aside. Empty if it does not.
std::string find_difference(const Runtime& runtime, const Model& model,
                            std::span<const TrialResult> wanted);

}  // namespace onnxq

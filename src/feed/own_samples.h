// Text that a language model writes by itself, for a user who gives none (Liu et al., LLM-QAT,
// 2023).
#pragma once

#include "graph/model.h"
#include "onnxq/samples.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Whether the model takes tokens and a cache and nothing unknown, and has a tokenizer beside it.
bool can_write_samples(const Model& model, const SampleOptions& options);

/// Passages of tokens, drawn from the model's own probabilities by `options.seed`.
Samples write_own_samples(const Runtime& runtime, const Model& model, const SampleOptions& options);

}  // namespace onnxq

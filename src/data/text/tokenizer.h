// Hugging Face's tokenizers library, run in a Python process.
#pragma once

#include "data/text/passages.h"

namespace onnxq {

struct TokenizerJob {
  std::filesystem::path python;     ///< Empty for the default.
  std::filesystem::path tokenizer;  ///< A tokenizer.json.
  std::filesystem::path config;     ///< The model's, if it has one.
  size_t most_tokens = 0;
};

struct TokenizedPassage {
  uint64_t line = 1;
  std::vector<int64_t> ids;
  std::vector<int64_t> types;
  bool is_cut = false;
  std::string error;
};

struct Tokenized {
  std::vector<TokenizedPassage> passages;
  size_t most_tokens = 0;  ///< As asked, or the model's context if that is shorter.
  int64_t padding = 0;
  int64_t vocabulary = 0;  ///< The model's; 0 if unknown.
};

/// A passage that fails, or came with an error, keeps its place and says why.
Tokenized tokenize(const std::vector<Passage>& passages, const TokenizerJob& job,
                   const Monitor& monitor);

}  // namespace onnxq

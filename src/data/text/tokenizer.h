// Reading text and tokenizing it with Hugging Face's library, in a Python process.
#pragma once

#include "data/text/passages.h"

namespace onnxq {

struct TokenizerJob {
  std::filesystem::path python;     ///< Empty for the default.
  std::filesystem::path tokenizer;  ///< A tokenizer.json.
  std::filesystem::path config;     ///< The model's, if it has one.
  std::vector<std::string> columns;
  size_t most_tokens = 0;
  size_t most_passages = 0;
  std::optional<uint64_t> seed;  ///< Draws them at random. Without it, they are the first ones.
  bool skips_bad = false;        ///< Goes on after a bad passage, which then does not count.
};

struct TokenizedPassage {
  size_t file = 0;
  std::string place;  ///< "line 3" or "row 3".
  std::vector<int64_t> ids;
  std::vector<int64_t> types;
  bool is_cut = false;
  std::string error;  ///< Why the passage cannot be used.
};

struct Tokenized {
  std::vector<TokenizedPassage> passages;  ///< In the files' order.
  size_t most_tokens = 0;                  ///< As asked, or the model's context if that is shorter.
  int64_t padding = 0;
  size_t drawn_from = 0;                          ///< 0 unless the draw left some out.
  std::vector<std::vector<std::string>> columns;  ///< Each column or pair that was read.
  size_t rows_without_text = 0;
  bool has_even_tabs = false;  ///< What was read as prose looks like a table.
};

/// Only the passages that are used are parsed and tokenized. Files of text must be UTF-8.
Tokenized tokenize(const std::vector<SourceFile>& files, const TokenizerJob& job,
                   const Monitor& monitor);

}  // namespace onnxq

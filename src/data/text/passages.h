// Passages of text, from a plain file or from JSON Lines.
#pragma once

#include <nlohmann/json.hpp>

#include "data/reader.h"
#include "data/spool.h"

namespace onnxq {

struct Passage {
  uint64_t line = 1;
  /// An object with `text`, and perhaps `text_pair`, or with `messages`.
  nlohmann::json content;
  std::string error;  ///< Why the line cannot be used.
};

/// Whether the file, which is UTF-8, holds text and not JSON Lines of tensors for `inputs`.
bool holds_passages(const SourceFile& file, const InputSpecs& inputs);

/// The first `most` lines that are not blank. There is at least one.
std::vector<Passage> read_passages(const SourceFile& file, size_t most);

}  // namespace onnxq

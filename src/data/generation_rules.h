// How an encoder-decoder starts and ends its output, from its generation_config.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace onnxq {

using Tokens = std::vector<int64_t>;

struct GenerationRules {
  /// The tokens that each place of the prompt may take. Of several, such as Whisper's languages,
  /// the model picks one.
  std::vector<Tokens> prompt;
  Tokens ends;
  Tokens suppressed;
  Tokens suppressed_at_first;
  size_t most_tokens = 0;  ///< The prompt included.
};

/// From the settings beside the file `model`.
GenerationRules read_generation_rules(const std::filesystem::path& model);

}  // namespace onnxq

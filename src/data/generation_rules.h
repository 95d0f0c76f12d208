// How an encoder-decoder starts and ends its output, from its generation_config.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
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

/// How a model that follows no encoder begins and ends a text.
struct FreeText {
  std::optional<int64_t> start;
  Tokens ends;
  std::optional<int64_t> padding;
  size_t most_tokens = SIZE_MAX;  ///< The length of its context, if the settings say.
};

FreeText read_free_text(const std::filesystem::path& model);

/// From the `genai_config.json` beside the model; -1 without one.
int64_t read_genai_head_size(const std::filesystem::path& model);

}  // namespace onnxq

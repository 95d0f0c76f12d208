#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "onnxq/images.h"
#include "onnxq/option.h"
#include "onnxq/tensor.h"

namespace onnxq {

struct NamedTensor {
  std::string name;  ///< A model input. May be empty if the model has only one.
  Tensor tensor;
};

/// The inputs of one run of a model.
using Sample = std::vector<NamedTensor>;

/// Samples that are read when needed. `load` is called from several threads, in any order, and
/// more than once for an index.
class SampleSource {
 public:
  virtual ~SampleSource() = default;
  virtual size_t size() const = 0;
  virtual Sample load(size_t index) const = 0;
  /// What messages call the sample, such as its file.
  virtual std::string describe(size_t index) const = 0;
};

using Samples = std::shared_ptr<const SampleSource>;

/// Samples that are already in memory.
Samples make_samples(std::vector<Sample> samples);

/// Where samples come from: nowhere, a path whose format is recognised (or `NAME=PATH,...` with a
/// path for each input), or a source.
using SampleInput = std::variant<std::monostate, std::filesystem::path, Samples>;

/// How passages of text become tokens.
struct TextOptions {
  std::filesystem::path tokenizer;
  size_t max_tokens = 512;
  std::filesystem::path python;
  std::vector<std::string> columns;  ///< One, or two for pairs. Empty for the usual names.
};

void declare_options(TextOptions& options, auto&& declare) {
  declare(options.tokenizer,
          Option{"tokenizer", "FILE",
                 "For text: a tokenizer.json, or its folder (default: the one beside the model)"});
  declare(options.columns,
          Option{"text-columns", "A[,B]",
                 "The column of a table that holds the text, or two for pairs: names, or numbers "
                 "from 1 if it has no header (default: usual names, such as `text`)"});
  declare(options.max_tokens,
          Option{"max-tokens", "N", "Cut longer passages here, or at the model's context"});
  declare(options.python, Option{"python", "FILE",
                                 "The Python whose `tokenizers` package reads text (default: "
                                 "$ONNXQ_PYTHON, else the one that onnxq came with)"});
}

/// How samples are read. Shared by every command that takes them.
struct SampleOptions {
  /// The first ones, except that images, tables and folders of text are drawn at random. Without
  /// it, 512 passages of a longer text are drawn.
  std::optional<size_t> max_samples;
  uint64_t seed = 0;
  bool skip_bad = false;
  std::vector<std::string> state;  ///< `OUTPUT=INPUT`: fed back from one sample to the next.
  ImageOptions images;
  TextOptions text;
  std::filesystem::path audio_config;
};

void declare_options(SampleOptions& options, auto&& declare) {
  declare(
      options.max_samples,
      Option{"max-samples", "N", "Use at most N samples of each set (for text, 512 unless given)"});
  declare(options.seed, Option{"seed", "N", "Decides which images or passages are drawn"});
  declare(options.skip_bad, Option{"skip-bad", "", "Count and skip samples that cannot be read"});
  declare(options.state,
          Option{"state", "OUT=IN,...", "Feed these outputs back as the next sample's inputs"});
  declare_options(options.images, declare);
  declare_options(options.text, declare);
  declare(options.audio_config,
          Option{"audio-config", "FILE",
                 "For audio: a preprocessor_config.json (default: the one beside the model)"});
}

}  // namespace onnxq

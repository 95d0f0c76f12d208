#include "labels/transcriber.h"

#include "bundle/model_folder.h"
#include "data/sequence_inputs.h"
#include "data/settings.h"
#include "data/texts.h"
#include "graph/io.h"
#include "runtime/generation.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// Byte-level BPE writes each byte as a character: itself if it is printable, and else the next
/// free one from 256 on.
std::string bytes_of_token(const std::string& token) {
  static const std::string unprintable = [] {
    std::string bytes;
    for (int byte = 0; byte < 256; ++byte) {
      if (byte <= ' ' || (byte >= 0x7f && byte <= 0xa0) || byte == 0xad)
        bytes += static_cast<char>(byte);
    }
    return bytes;
  }();
  std::string bytes;
  for (size_t i = 0; i < token.size(); ++i) {
    size_t code = static_cast<uint8_t>(token[i]);
    if (code >= 0x80 && i + 1 < token.size()) code = (code & 0x1f) << 6 | (token[++i] & 0x3f);
    bytes += code >= 256 && code - 256 < unprintable.size() ? unprintable[code - 256]
                                                            : static_cast<char>(code);
  }
  return bytes;
}

/// The text of each token, without those that were added as marks.
std::map<int64_t, std::string> read_token_texts(const fs::path& file, const fs::path& model) {
  using Entry = nlohmann::json;
  const Settings tokenizer(file);
  std::map<int64_t, std::string> texts;
  try {
    if (tokenizer.get("decoder", Entry::object()).value("type", "") == "ByteLevel") {
      const Entry vocabulary = tokenizer.get("model", Entry::object()).at("vocab");
      for (const auto& entry : vocabulary.items())
        texts[entry.value()] = bytes_of_token(entry.key());
      for (const Entry& added : tokenizer.get("added_tokens", Entry::array()))
        texts.erase(added.at("id").get<int64_t>());
    }
  } catch (const Entry::exception&) {
    texts.clear();
  }
  if (texts.empty()) {
    fail(
        "--labels needs the text that {} writes, and so a tokenizer.json of byte-level BPE beside "
        "it, as Whisper's is; for another kind, compare outputs with `onnxq try --compare`",
        quote_path(model));
  }
  return texts;
}

/// Calibration cuts a generation short, which here would count as missing words.
GenerationRules rules_for_whole_texts(const fs::path& model) {
  constexpr size_t kMostTokens = 448;  // Whisper's, for a model that states no limit.
  GenerationRules rules = read_generation_rules(model);
  const Settings config(find_beside(model, "config.json"));
  const Settings generation(find_beside(model, "generation_config.json"));
  rules.most_tokens = generation.get("max_length", kMostTokens);
  for (const char* key : {"max_target_positions", "max_position_embeddings"})
    rules.most_tokens = std::min(rules.most_tokens, config.get(key, rules.most_tokens));
  return rules;
}

}  // namespace

std::optional<Transcriber> open_transcriber(const Runtime& runtime, const QuantizeOptions& options,
                                            const Model& model) {
  using enum ModelPart;
  const std::optional<ModelPart> own = part_named(model.file);
  const auto file_of = [&](ModelPart part) { return find_part(model.file, part); };
  if (!own || file_of(encoder).empty()) return std::nullopt;
  const bool is_merged =
      own == merged_decoder || (own == encoder && !file_of(merged_decoder).empty());
  const ModelPart first = is_merged || file_of(decoder).empty() ? merged_decoder : decoder;
  if (file_of(first).empty()) return std::nullopt;
  const ModelPart cached = is_merged ? merged_decoder : cached_decoder;

  std::map<ModelPart, Model> parts;
  for (const ModelPart part : {encoder, first, cached}) {
    if (!file_of(part).empty() && !parts.contains(part))
      parts[part] = part == own ? model : load_model(file_of(part));
  }
  const GenerationRules rules = rules_for_whole_texts(model.file);
  const auto load = [=](const Runtime& device, const Model& version) -> Runner {
    const auto model_of = [&](ModelPart part) -> const Model& {
      return part == own ? version : parts.at(part);
    };
    const auto start = [&](ModelPart part) {
      return Decoder(model_of(part), Session(device, model_of(part)));
    };
    Decoders decoders{start(first)};
    if (parts.contains(cached)) decoders.cached = cached == first ? decoders.first : start(cached);
    return [=, reader = Session(device, model_of(encoder)),
            inputs = input_specs(parts.at(encoder))](const Sample& sample) -> Sample {
      const Sample context = encode_context(reader, inputs, sample);
      return {{"tokens", make_vector(decode_greedily(decoders, context, rules).tokens)}};
    };
  };
  const auto read = [texts = read_token_texts(find_tokenizer(options.samples.text, model.file),
                                              model.file)](const Answers& answers) {
    std::string text;
    for (const int64_t token : answers.actual[0].tensor.values<int64_t>()) {
      if (const std::string* piece = lookup(texts, token)) text += *piece;
    }
    return text;
  };
  const Model& reader = parts.at(encoder);
  if (!find_role(input_specs(parts.at(first)), InputRole::tokens))
    fail("{} takes no `input_ids`, so --labels cannot decode with it", quote_path(file_of(first)));
  return Transcriber{open_filled_samples(options.eval, options.samples, input_specs(reader),
                                         {.poll = runtime.monitor.poll}, reader.file),
                     load, read};
}

}  // namespace onnxq

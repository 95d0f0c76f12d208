#include "data/generation_rules.h"

#include <map>
#include <ranges>

#include "core/containers.h"
#include "data/settings.h"
#include "data/whisper_languages.h"

namespace onnxq {
namespace {

using TokensByName = std::map<std::string, int64_t>;

Tokens read_tokens(const Settings& settings, const char* key) {
  if (!settings.has(key)) return {};
  return settings.has_list(key) ? settings.get(key, Tokens())
                                : Tokens{settings.get<int64_t>(key, 0)};
}

/// Whisper is told the language, the task, and to write no timestamps.
void add_whisper_prompt(const Settings& settings, std::vector<Tokens>& prompt) {
  const TokensByName languages = settings.get("lang_to_id", TokensByName());
  const TokensByName tasks = settings.get("task_to_id", TokensByName());
  // Older settings give the tokens of the prompt by their places, with null for a free one.
  const auto forced_at = [&](int place) -> Tokens {
    for (const auto& entry :
         settings.get("forced_decoder_ids", std::vector<std::vector<nlohmann::json>>())) {
      if (entry.size() == 2 && entry[0] == place && entry[1].is_number_integer())
        return {entry[1].get<int64_t>()};
    }
    return {};
  };
  if (!languages.empty() && settings.get("is_multilingual", true)) {
    Tokens allowed = forced_at(1);
    if (settings.has("language")) {
      allowed.clear();
      for (const std::string& language :
           settings.has_list("language") ? settings.get("language", std::vector<std::string>())
                                         : std::vector{settings.get<std::string>("language", "")}) {
        const int64_t* token = lookup(languages, whisper_language_token(language));
        if (!token) {
          fail("{}: `language` is {}, which is not in `lang_to_id`; write a code such as \"en\"",
               quote_path(settings.path()), quote(language));
        }
        allowed.push_back(*token);
      }
    }
    prompt.push_back(allowed.empty() ? Tokens(std::from_range, std::views::values(languages))
                                     : allowed);
    const int64_t* task = lookup(tasks, settings.get<std::string>("task", "transcribe"));
    if (!settings.has("task") && !settings.has("language") && !forced_at(2).empty()) {
      prompt.push_back(forced_at(2));
    } else if (task) {
      prompt.push_back({*task});
    }
  }
  prompt.push_back(read_tokens(settings, "no_timestamps_token_id"));
}

}  // namespace

GenerationRules read_generation_rules(const std::filesystem::path& model) {
  const Settings config(find_beside(model, "config.json"));
  const Settings generation(find_beside(model, "generation_config.json"));
  // Older models keep these in config.json.
  const auto read = [&](const char* key) {
    return read_tokens(generation.has(key) ? generation : config, key);
  };
  GenerationRules rules{.prompt = {read("decoder_start_token_id")},
                        .ends = read("eos_token_id"),
                        .suppressed = read("suppress_tokens"),
                        .suppressed_at_first = read("begin_suppress_tokens")};
  if (rules.prompt[0].size() != 1) {
    fail(
        "no generation_config.json or config.json beside {} gives one `decoder_start_token_id`; "
        "copy those files there from the model",
        quote_path(model));
  }
  if (generation.has("no_timestamps_token_id")) {
    add_whisper_prompt(generation, rules.prompt);
  } else if (const Tokens forced = read("forced_bos_token_id"); !forced.empty()) {
    rules.prompt.push_back(forced);
  }
  // Later tokens add time, and nothing that the first ones do not show.
  constexpr size_t kMostNewTokens = 64;
  rules.most_tokens = rules.prompt.size() + kMostNewTokens;
  for (const char* key : {"max_target_positions", "max_position_embeddings"})
    rules.most_tokens = std::min(rules.most_tokens, config.get(key, rules.most_tokens));
  return rules;
}

FreeText read_free_text(const std::filesystem::path& model) {
  FreeText text;
  // Each overrules those before it. A model that also reads images nests its decoder's settings.
  const Settings config(find_beside(model, "config.json"));
  for (const Settings& settings :
       {config, config.section("text_config"),
        Settings(find_beside(model, "generation_config.json")),
        Settings(find_beside(model, "genai_config.json")).section("model")}) {
    if (const Tokens start = read_tokens(settings, "bos_token_id"); !start.empty())
      text.start = start[0];
    if (const Tokens pad = read_tokens(settings, "pad_token_id"); !pad.empty())
      text.padding = pad[0];
    if (settings.has("eos_token_id")) text.ends = read_tokens(settings, "eos_token_id");
    for (const char* key : {"n_positions", "max_position_embeddings", "context_length"}) {
      if (const auto length = settings.get<int64_t>(key, 0); length > 0) text.most_tokens = length;
    }
  }
  return text;
}

int64_t read_genai_head_size(const std::filesystem::path& model) {
  const Settings config(find_beside(model, "genai_config.json"));
  return config.section("model").section("decoder").get<int64_t>("head_size", -1);
}

}  // namespace onnxq

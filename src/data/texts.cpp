#include "data/texts.h"

#include <algorithm>

#include "data/fit.h"
#include "data/folder.h"
#include "data/sequence_inputs.h"
#include "data/settings.h"
#include "data/text/tokenizer.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

constexpr const char* kTokenizerFile = "tokenizer.json";

fs::path require_tokenizer(const TextOptions& options, const fs::path& model,
                           const std::string& place) {
  fs::path tokenizer = find_tokenizer(options, model);
  if (std::error_code ignored; fs::is_regular_file(tokenizer, ignored)) return tokenizer;
  fail(
      "{} holds text, but {}; give --tokenizer the model's {}, which transformers writes with "
      "`AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)`",
      place,
      tokenizer.empty() ? "no tokenizer lies beside the model"
                        : quote_path(tokenizer) + " does not exist",
      kTokenizerFile);
}

void check_tokens(TokenizedPassage& passage, const Tokenized& all) {
  if (!passage.error.empty()) return;
  if (passage.ids.empty()) {
    passage.error = "it gives no tokens; remove the line or pass --skip-bad";
  } else if (passage.ids.size() > all.most_tokens) {
    passage.error = fmt::format("the special tokens alone are more than {}; raise --max-tokens",
                                all.most_tokens);
  } else if (const int64_t highest = std::ranges::max(passage.ids);
             all.vocabulary > 0 && highest >= all.vocabulary) {
    passage.error = fmt::format(
        "it gives token {}, but the model knows only {}; give --tokenizer the model's own", highest,
        all.vocabulary);
  }
}

void describe_tokens(const Tokenized& all, bool is_model_limit, const std::string& place,
                     const Monitor& monitor) {
  size_t tokens = 0;
  for (const TokenizedPassage& passage : all.passages) tokens += passage.ids.size();
  note(monitor, fmt::format("{} in {}: {}", count_of(all.passages.size(), "passage"), place,
                            count_of(tokens, "token")));
  const auto first = std::ranges::find(all.passages, true, &TokenizedPassage::is_cut);
  if (first == all.passages.end()) return;
  warn(monitor,
       fmt::format(
           "cut {} of {} to {} tokens, {}; the first is on line {}",
           count_of(std::ranges::count(all.passages, true, &TokenizedPassage::is_cut), "passage"),
           place, all.most_tokens, is_model_limit ? "the model's context" : "as --max-tokens says",
           first->line));
}

/// `length` is the model's, if it fixes one.
Sample sample_of(const TokenizedPassage& passage, int64_t padding, std::optional<size_t> length,
                 const InputSpecs& inputs) {
  if (!passage.error.empty()) fail("{}", passage.error);
  Sample sample;
  const auto add = [&](InputRole role, std::vector<int64_t> values, int64_t filler) {
    const InputSpec* input = find_role(inputs, role);
    values.resize(length.value_or(values.size()), filler);
    const Shape shape{1, std::ssize(values)};
    if (input) sample.push_back({input->name, make_tensor(shape, std::move(values))});
  };
  add(InputRole::tokens, passage.ids, padding);
  add(InputRole::token_types, passage.types, 0);
  // Without padding, the mask is left to be filled in, so that it covers a cache too.
  if (length) add(InputRole::mask, std::vector<int64_t>(passage.ids.size(), 1), 0);
  return sample;
}

}  // namespace

fs::path find_tokenizer(const TextOptions& options, const fs::path& model) {
  if (options.tokenizer.empty()) return find_beside(model, kTokenizerFile);
  return is_folder(options.tokenizer) ? options.tokenizer / kTokenizerFile : options.tokenizer;
}

Reader read_texts(const SourceFile& file, const SampleOptions& options, const InputSpecs& inputs,
                  const fs::path& model, const Monitor& monitor) {
  if (options.text.max_tokens == 0) fail_usage("--max-tokens must be at least 1");
  const std::string place = quote_path(file.shown);
  InputSpecs wanted = inputs;
  if (wanted.empty()) wanted.emplace_back("input_ids", DataType::int64);
  const InputSpec* tokens = find_role(wanted, InputRole::tokens);
  if (!tokens) {
    fail("{} holds text, but the model takes {} and no `input_ids`; give it samples of those",
         place, quote_list(required_names(inputs)));
  }
  std::optional<size_t> length;
  if (tokens->shape && tokens->shape->size() == 2 && tokens->shape->back() > 0)
    length = tokens->shape->back();

  const size_t most = options.skip_bad ? SIZE_MAX : options.max_samples.value_or(SIZE_MAX);
  const std::vector<Passage> passages = read_passages(file, most);
  const auto all = std::make_shared<Tokenized>(
      tokenize(passages,
               {options.text.python, require_tokenizer(options.text, model, place),
                find_beside(model, "config.json"),
                std::min(options.text.max_tokens, length.value_or(SIZE_MAX))},
               monitor));
  for (TokenizedPassage& passage : all->passages) check_tokens(passage, *all);
  Reader reader = blaming_samples(
      {passages.size(),
       [=](size_t i) { return sample_of(all->passages[i], all->padding, length, wanted); },
       [all, name = file.shown.string()](size_t i) {
         return fmt::format("{}, line {}", name, all->passages[i].line);
       }});
  // A bad line shows now, and not when the long work reaches it.
  for (size_t i = 0; i < reader.size && !options.skip_bad; ++i) {
    if (!all->passages[i].error.empty()) reader.load(i);
  }
  describe_tokens(*all, all->most_tokens < options.text.max_tokens || length == all->most_tokens,
                  place, monitor);
  return reader;
}

}  // namespace onnxq

#include "data/texts.h"

#include <algorithm>

#include "data/fit.h"
#include "data/folder.h"
#include "data/foreign.h"
#include "data/sequence_inputs.h"
#include "data/settings.h"
#include "data/text/tokenizer.h"
#include "data/text_file.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

constexpr const char* kTokenizerFile = "tokenizer.json";
/// Several times what calibration and fitting need, and few enough to take minutes, not days.
constexpr size_t kDefaultPassages = 512;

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

void check_text_options(const TextOptions& options) {
  if (options.max_tokens == 0) fail_usage("--max-tokens must be at least 1");
  if (options.columns.size() > 2) {
    fail_usage("--text-columns names {}; give one, or two for pairs",
               count_of(options.columns.size(), "column"));
  }
  if (std::ranges::any_of(options.columns, [](const std::string& name) {
        return name.find_first_not_of('0') == std::string::npos;
      }))
    fail_usage("--text-columns counts from 1, and has no column 0");
}

void describe_reading(const Tokenized& all, const SampleOptions& options, const std::string& place,
                      const Monitor& monitor) {
  for (const std::vector<std::string>& names : all.columns) {
    if (names.size() == 2) {
      note(monitor, fmt::format("reading {} and {} as pairs", quote(names[0]), quote(names[1])));
    } else if (names[0] != "text" && names[0] != "messages") {
      note(monitor, fmt::format("reading the column {}", quote(names[0])));
    }
  }
  if (all.drawn_from > 0) {
    note(monitor,
         fmt::format("drawing {} of the {} passages in {} with --seed {}{}", all.passages.size(),
                     all.drawn_from, place, options.seed,
                     options.max_samples ? "" : "; give --max-samples for another number"));
  }
  if (all.rows_without_text > 0) {
    warn(monitor, fmt::format("skipped {} of {} without text",
                              count_of(all.rows_without_text, "row"), place));
  }
  if (all.has_even_tabs) {
    warn(monitor, fmt::format("{} is read as prose, but has as many tabs on each line; if it is a "
                              "table, give --text-columns the names or numbers of its text",
                              place));
  }
}

void describe_tokens(const Tokenized& all, bool is_model_limit, const std::string& place,
                     const Reader& reader, const Monitor& monitor) {
  size_t tokens = 0;
  for (const TokenizedPassage& passage : all.passages) tokens += passage.ids.size();
  note(monitor, fmt::format("{} in {}: {}", count_of(all.passages.size(), "passage"), place,
                            count_of(tokens, "token")));
  const auto first = std::ranges::find(all.passages, true, &TokenizedPassage::is_cut);
  if (first == all.passages.end()) return;
  warn(monitor,
       fmt::format(
           "cut {} of {} to {} tokens, {}; the first is {}",
           count_of(std::ranges::count(all.passages, true, &TokenizedPassage::is_cut), "passage"),
           place, all.most_tokens, is_model_limit ? "the model's context" : "as --max-tokens says",
           quote(reader.describe(first - all.passages.begin()))));
}

/// Tables and folders are often sorted by class, so their first passages are no fair choice.
bool draws_at_random(const std::vector<SourceFile>& files, const SampleOptions& options) {
  if (!options.state.empty()) return false;
  return !options.max_samples || files.size() > 1 || is_table(files[0]) || is_json_array(files[0]);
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

Reader read_texts(std::vector<SourceFile> files, const fs::path& shown,
                  const SampleOptions& options, const InputSpecs& inputs, const fs::path& model,
                  const Monitor& monitor) {
  check_text_options(options.text);
  const std::string place = quote_path(shown);
  InputSpecs wanted = inputs;
  if (wanted.empty()) wanted.emplace_back("input_ids", DataType::int64);
  const InputSpec* tokens = find_role(wanted, InputRole::tokens);
  if (!tokens && is_table(files[0])) {
    fail(
        "tables such as {} are read only for their text, but the model takes {} and no "
        "`input_ids`; save the numbers with numpy.savez, under those names",
        quote_path(files[0].shown), quote_list(required_names(inputs)));
  }
  if (!tokens) {
    fail("{} holds text, but the model takes {} and no `input_ids`; give it samples of those",
         place, quote_list(required_names(inputs)));
  }
  std::optional<size_t> length;
  if (tokens->shape && tokens->shape->size() == 2 && tokens->shape->back() > 0)
    length = tokens->shape->back();

  const fs::path tokenizer = require_tokenizer(options.text, model, place);
  std::vector<std::string> names;
  for (SourceFile& file : files) {
    refuse_foreign_file(file);
    names.push_back(file.shown.string());
    if (!is_binary_table(file))
      file = blaming(quote_path(file.shown), [&] { return as_utf8(file); });
  }
  // A stream's state needs all its steps.
  const size_t default_count = options.state.empty() ? kDefaultPassages : SIZE_MAX;
  const auto all = std::make_shared<Tokenized>(tokenize(
      files,
      {.python = options.text.python,
       .tokenizer = tokenizer,
       .config = find_beside(model, "config.json"),
       .columns = options.text.columns,
       .most_tokens = std::min(options.text.max_tokens, length.value_or(SIZE_MAX)),
       .most_passages = options.max_samples.value_or(default_count),
       .seed = draws_at_random(files, options) ? std::optional(options.seed) : std::nullopt,
       .skips_bad = options.skip_bad},
      monitor));
  if (all->passages.empty() && all->rows_without_text > 0)
    fail("the column of text is empty in every row of {}; give --text-columns another", place);
  if (all->passages.empty()) fail("{} holds no text; write one passage on each line", place);
  Reader reader = blaming_samples(
      {all->passages.size(),
       [=](size_t i) { return sample_of(all->passages[i], all->padding, length, wanted); },
       [all, names = std::move(names)](size_t i) {
         return fmt::format("{}, {}", names[all->passages[i].file], all->passages[i].place);
       }});
  // A bad line shows now, and not when the long work reaches it.
  for (size_t i = 0; i < reader.size && !options.skip_bad; ++i) {
    if (!all->passages[i].error.empty()) reader.load(i);
  }
  describe_reading(*all, options, place, monitor);
  describe_tokens(*all, all->most_tokens < options.text.max_tokens || length == all->most_tokens,
                  place, reader, monitor);
  return reader;
}

}  // namespace onnxq

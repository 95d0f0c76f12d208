#include "data/text/passages.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/containers.h"
#include "data/sequence_inputs.h"
#include "data/text_file.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// Joining files leaves byte-order marks on later lines too.
constexpr std::string_view kLeadingBlanks = " \t\r\n\f\v\xef\xbb\xbf";

std::string_view without_blanks(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kLeadingBlanks), text.size()));
}

/// From the first line that is neither blank nor a comment.
std::string_view first_content(std::string_view text) {
  for (text = without_blanks(text); text.starts_with('#');)
    text = without_blanks(text.substr(std::min(text.find_first_of("\r\n"), text.size())));
  return text;
}

bool has_extension(const fs::path& file, std::initializer_list<std::string_view> extensions) {
  return is_one_of(lowercase(file.extension().string()), extensions);
}

bool is_json_name(const fs::path& file) {
  return has_extension(file, {".jsonl", ".json", ".ndjson"});
}

bool starts_array_of_text(std::string_view content) {
  if (!content.starts_with('[')) return false;
  while (content.starts_with('[')) content = without_blanks(content.substr(1));
  return content.starts_with('{') || content.starts_with('"');
}

bool mentions_text_column(std::string_view line) {
  constexpr size_t kMostSearched = 1'000'000;
  const std::string start = lowercase(line.substr(0, kMostSearched));
  return std::ranges::any_of(usual_text_columns(), [&](const std::vector<std::string>& names) {
    return start.contains('"' + names[0] + '"');
  });
}

/// Tensors may come with the text that they were made from.
bool is_record_of_text(std::string_view line, const InputSpec* tokens) {
  // Parsing a line of tensors here would take far longer than their own reader does.
  if (!mentions_text_column(line)) return false;
  if (tokens && !line.contains('"' + tokens->name + '"') && !line.contains("\"values\""))
    return true;
  // Python writes these for numbers that JSON lacks.
  const auto record = nlohmann::json::parse(
      absl::StrReplaceAll({line.data(), line.size()}, {{"NaN", "0"}, {"Infinity", "0"}}), nullptr,
      /*allow_exceptions=*/false);
  if (!record.is_object()) return false;
  const auto is_tensor = [&](const std::string& name) {
    return record.contains(name) && record[name].is_structured();
  };
  if (tokens) return !is_tensor(tokens->name) && !is_tensor("values");
  return std::ranges::none_of(record.items(), [](const auto& member) {
    return member.value().is_structured() && member.key() != "messages" && member.key() != "tools";
  });
}

/// What lies beside a data set or a model, and is not its text.
bool is_paperwork(const fs::path& file) {
  return is_one_of(lowercase(file.stem().string()),
                   {"readme", "license", "licence", "notice", "copying", "citation", "vocab",
                    "merges", "config", "tokenizer", "tokenizer_config", "special_tokens_map",
                    "dataset_info", "dataset_infos", "dataset_dict", "state"});
}

}  // namespace

const std::vector<std::vector<std::string>>& usual_text_columns() {
  static const std::vector<std::vector<std::string>> columns{
      {"messages"},
      {"text", "text_pair"},
      {"query", "text"},
      {"text"},
      {"sentence1", "sentence2"},
      {"sentence_1", "sentence_2"},
      {"sentence_a", "sentence_b"},
      {"text1", "text2"},
      {"text_1", "text_2"},
      {"text_a", "text_b"},
      {"question1", "question2"},
      {"#1 string", "#2 string"},
      {"premise", "hypothesis"},
      {"anchor", "positive"},
      {"query", "passage"},
      {"query", "document"},
      {"query", "doc"},
      {"query", "positive"},
      {"query", "answer"},
      {"question", "context"},
      {"question", "passage"},
      {"question", "sentence"},
      {"question", "answer"},
      {"sentence"},
      {"passage"},
      {"document"},
      {"content"},
      {"article"},
      {"review"},
      {"question"},
      {"query"},
  };
  return columns;
}

bool is_binary_table(const SourceFile& file) {
  if (has_extension(file.shown, {".parquet", ".arrow", ".feather"})) return true;
  const MappedFile mapped = map_file(file.path);
  const std::string_view text = as_text(mapped.bytes);
  return text.starts_with("PAR1\x15") || text.starts_with("\xff\xff\xff\xff") ||
         text.starts_with(std::string_view("ARROW1\0", 7));
}

bool is_table(const SourceFile& file) {
  return has_extension(file.shown, {".csv", ".tsv", ".tab"}) || is_binary_table(file);
}

bool is_json_array(const SourceFile& file) {
  return starts_array_of_text(first_content(as_text(map_file(file.path).bytes)));
}

bool holds_passages(const SourceFile& file, const InputSpecs& inputs) {
  const MappedFile mapped = map_file(file.path);
  const std::string_view content = first_content(as_text(mapped.bytes));
  const InputSpec* tokens = find_role(inputs, InputRole::tokens);
  const bool is_record =
      content.starts_with('{') && without_blanks(content.substr(1)).starts_with('"');
  if (!is_record && !is_json_name(file.shown)) {
    return has_extension(file.shown, {".txt", ".text", ".md"}) ||
           (tokens && !content.starts_with('{'));
  }
  if (!tokens && !inputs.empty()) return false;
  if (starts_array_of_text(content)) return true;
  const std::string_view line = content.substr(0, content.find_first_of("\r\n"));
  // An object that is spread over several lines is no line of tensors.
  if (is_record && without_blanks(line.substr(1)).empty()) return mentions_text_column(content);
  return is_record_of_text(line, tokens);
}

std::vector<fs::path> find_text_files(const std::vector<fs::path>& files, const InputSpecs& inputs,
                                      bool has_named_columns) {
  std::vector<fs::path> found;
  std::ranges::copy_if(files, std::back_inserter(found), [&](const fs::path& file) {
    if (is_paperwork(file)) return false;
    if (!is_json_name(file)) {
      return has_extension(
          file, {".txt", ".text", ".md", ".csv", ".tsv", ".tab", ".parquet", ".arrow", ".feather"});
    }
    return has_named_columns ||
           blaming(quote_path(file), [&] { return holds_passages(as_utf8({file}), inputs); });
  });
  return found;
}

}  // namespace onnxq

#include "data/text/passages.h"

#include <simdutf.h>

#include <algorithm>

#include "core/containers.h"
#include "data/limits.h"
#include "data/sequence_inputs.h"

namespace onnxq {
namespace {

using Record = nlohmann::json;

/// Joining files leaves byte-order marks on later lines too, and DOS ends a file with Ctrl-Z.
std::string_view trim_line(std::string_view line) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  constexpr std::string_view kBlanks = " \t\f\v\x1a";
  while (line.starts_with(kMark)) line.remove_prefix(kMark.size());
  line.remove_prefix(std::min(line.find_first_not_of(kBlanks), line.size()));
  return line.substr(0, line.find_last_not_of(kBlanks) + 1);
}

/// Calls `visit(line, number)` on each line that is not blank, until it returns false.
void for_each_line(std::string_view text, const auto& visit) {
  for (uint64_t number = 1; !text.empty(); ++number) {
    const auto is_ending = [](char letter) { return letter == '\n' || letter == '\r'; };
    const auto end = static_cast<size_t>(std::ranges::find_if(text, is_ending) - text.begin());
    const std::string_view line = trim_line(text.substr(0, end));
    if (!line.empty() && !visit(line, number)) return;
    text.remove_prefix(end);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(1, text.size()));
  }
}

std::string_view first_content(std::string_view text) {
  std::string_view first;
  for_each_line(text, [&](std::string_view line, uint64_t) {
    if (!line.starts_with('#')) first = line;
    return first.empty();
  });
  return first;
}

bool has_extension(const SourceFile& file, std::initializer_list<std::string_view> extensions) {
  return is_one_of(lowercase(file.shown.extension().string()), extensions);
}

bool is_json_lines(const SourceFile& file, std::string_view first) {
  return has_extension(file, {".jsonl", ".json", ".ndjson"}) ||
         (first.starts_with('{') && trim_line(first.substr(1)).starts_with('"'));
}

bool is_message(const Record& message) {
  return message.is_object() && message.contains("role") && message["role"].is_string() &&
         (message.contains("content") || message.contains("tool_calls"));
}

Record parse_record(std::string_view line) {
  // Copying and writing JSON recurse, so a line must not be able to exhaust the stack.
  const auto limit_depth = [](int depth, Record::parse_event_t, const Record&) {
    if (std::cmp_greater(depth, kMostRank)) fail("it nests more than {} levels deep", kMostRank);
    return true;
  };
  Record record = Record::parse(line, limit_depth, /*allow_exceptions=*/false);
  if (!record.is_object()) fail("it is not a JSON object; write one whole object on each line");
  if (const Record& messages = record["messages"]; !messages.is_null()) {
    if (!messages.is_array() || messages.empty() || !std::ranges::all_of(messages, is_message))
      fail("`messages` must be a list of objects that each have a `role` and a `content`");
    return {{"messages", messages}, {"tools", record["tools"]}};
  }
  const Record text = record["text"];
  const Record pair = record["text_pair"];
  if (!text.is_string() || !(pair.is_null() || pair.is_string()))
    fail("it needs a string `text`, or a list `messages`; give each line one of them");
  if (text.get_ref<const std::string&>().find_first_not_of(" \t\r\n") == std::string::npos)
    fail("`text` is empty; remove the line or pass --skip-bad");
  return {{"text", text}, {"text_pair", pair}};
}

}  // namespace

bool holds_passages(const SourceFile& file, const InputSpecs& inputs) {
  const MappedFile mapped = map_file(file.path);
  const std::string_view first = first_content(as_text(mapped.bytes));
  const InputSpec* tokens = find_role(inputs, InputRole::tokens);
  if (!is_json_lines(file, first))
    return has_extension(file, {".txt", ".text", ".md"}) || (tokens && !first.starts_with('{'));
  // Parsing a line of tensors here would take far longer than their own reader does.
  if (!first.contains("\"text\"") && !first.contains("\"messages\"")) return false;
  const Record record = Record::parse(first, nullptr, /*allow_exceptions=*/false);
  if (!record.is_object()) return tokens && !first.contains('"' + tokens->name + '"');
  if (!record.contains("text") && !record.contains("messages")) return false;
  // Tensors may come with the text that they were made from.
  if (!inputs.empty())
    return tokens && !record.contains(tokens->name) && !record.contains("values");
  return std::ranges::none_of(record.items(), [](const auto& member) {
    return member.value().is_structured() && member.key() != "messages" && member.key() != "tools";
  });
}

std::vector<Passage> read_passages(const SourceFile& file, size_t most) {
  const MappedFile mapped = map_file(file.path);
  const std::string_view text = as_text(mapped.bytes);
  const bool has_records = is_json_lines(file, first_content(text));
  std::vector<Passage> passages;
  for_each_line(text, [&](std::string_view line, uint64_t number) {
    if (has_records && line.starts_with('#')) return true;
    Passage& passage = passages.emplace_back(number);
    try {
      if (!simdutf::validate_utf8(line.data(), line.size()) || line.contains('\0'))
        fail("it is not UTF-8 text; save the file again as UTF-8");
      passage.content = has_records ? parse_record(line) : Record{{"text", line}};
    } catch (const Error& error) {
      passage.error = error.what();
    }
    return passages.size() < most;
  });
  if (passages.empty())
    fail("{} holds no text; write one passage on each line", quote_path(file.shown));
  return passages;
}

}  // namespace onnxq

// Labels in plain text files, and in the names of folders.
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "core/containers.h"
#include "core/files.h"
#include "core/unicode.h"
#include "data/folder.h"
#include "data/reader.h"
#include "data/text_file.h"
#include "labels/label.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// The first that most lines have, so that one odd line does not decide.
char find_separator(const std::vector<TextLine>& lines) {
  for (const char separator : {'\t', '|'}) {
    const auto has_it = [&](const TextLine& line) { return line.text.contains(separator); };
    if (2 * std::ranges::count_if(lines, has_it) > std::ssize(lines)) return separator;
  }
  return ' ';
}

/// Returns whether the cell was between quotation marks.
bool unquote(std::string& cell) {
  if (cell.size() < 2 || !cell.starts_with('"') || !cell.ends_with('"')) return false;
  cell = absl::StrReplaceAll(cell.substr(1, cell.size() - 2), {{"\"\"", "\""}});
  return true;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\f\v\x1a";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::vector<TextLine> read_lines(const fs::path& file) {
  const std::string text =
      absl::StrReplaceAll(blaming(quote_path(file), [&] { return read_text(file); }),
                          {{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}, {"\xef\xbb\xbf", ""}});
  std::vector<TextLine> lines;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    lines.push_back(
        {std::string(line), fmt::format("{}, line {}", quote_path(file), lines.size() + 1)});
    if (!decode_utf8(lines.back().text) || lines.back().text.contains('\0'))
      fail("{}: it is not UTF-8 text; save the file again as UTF-8", lines.back().place);
  }
  while (!lines.empty() && (lines.back().text.empty() || lines.back().text == "\x1a"))
    lines.pop_back();
  return lines;
}

std::vector<Label> read_label_list(const fs::path& file) {
  std::vector<TextLine> lines = read_lines(file);
  std::erase_if(lines, [](const TextLine& line) { return trimmed(line.text).empty(); });
  const char separator = find_separator(lines);
  std::vector<Label> labels;
  for (const auto& [text, place] : lines) {
    const std::string_view line = separator == ' ' ? trimmed(text) : text;
    const size_t end = line.find_first_of(separator == ' ' ? " \t" : std::string(1, separator));
    if (end == std::string_view::npos) {
      fail("{}: it has no label after the sample's name; part the two with {}", place,
           separator == '|' ? "`|`, as on the other lines" : "a tab");
    }
    // LJSpeech gives the text as written, and last as spoken.
    const size_t start = separator == '|' ? line.rfind('|') : end;
    std::string_view label = line.substr(start + 1);
    // PaddleOCR ignores further columns.
    if (separator == '\t') label = label.substr(0, label.find('\t'));
    std::string name(trimmed(line.substr(0, end)));
    std::string value(trimmed(label));
    // A transcript may be a quotation, so only a name in quotes shows that a spreadsheet wrote
    // them.
    if (unquote(name)) unquote(value);
    labels.push_back({name, place, value});
  }
  return labels;
}

std::vector<Label> read_transcript_folder(const fs::path& folder) {
  std::vector<Label> labels;
  for (const fs::path& file : list_tree(folder)) {
    const std::string name = lowercase(file.filename().string());
    if (name.ends_with(".trans.txt")) {
      labels.append_range(read_label_list(file));
    } else if ((name.ends_with(".txt") || name.ends_with(".lab")) && !is_paperwork_name(file)) {
      fs::path sample = file.lexically_relative(folder).replace_extension();
      if (sample.extension() == ".gt") sample.replace_extension();  // As for Tesseract.
      std::string text;
      for (const TextLine& line : read_lines(file)) {
        if (!trimmed(line.text).empty()) (text += ' ') += trimmed(line.text);
      }
      labels.push_back({sample.string(), quote_path(file), std::string(trimmed(text))});
    }
  }
  return labels;
}

std::vector<Label> read_class_folders(const fs::path& folder, const std::vector<fs::path>& files) {
  std::vector<Label> labels;
  for (const fs::path& file : files) {
    for (fs::path inner = file.parent_path(); inner.has_relative_path();
         inner = inner.parent_path()) {
      if (std::error_code ignored;
          !fs::equivalent(inner.has_parent_path() ? inner.parent_path() : ".", folder, ignored))
        continue;
      labels.push_back(
          {file.string(), "the folder " + quote_path(inner), inner.filename().string()});
      break;
    }
  }
  if (labels.empty()) {
    fail(
        "no --eval sample lies in a folder inside {}; give --labels and --eval the folder that "
        "holds one folder for each class",
        quote_path(folder));
  }
  return labels;
}

bool is_paperwork_name(const fs::path& file) {
  return is_one_of(lowercase(file.stem().string()), {"classes", "license", "licence", "readme"});
}

}  // namespace onnxq

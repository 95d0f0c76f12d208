// Labels in tables, which table_labels.py reads.
#include <map>
#include <nlohmann/json.hpp>

#include "core/containers.h"
#include "data/python_process.h"
#include "data/text/passages.h"
#include "data/text/script.h"
#include "data/text_file.h"
#include "labels/label.h"
#include "labels/table_script.h"
#include "platform/platform.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// As Hugging Face, Common Voice, NeMo and Kaggle name them.
std::vector<std::vector<std::string>> usual_label_columns() {
  std::vector<std::vector<std::string>> pairs;
  for (const char* name :
       {"file_name", "file name", "filename", "audio_filepath", "path", "file", "image", "id"}) {
    for (const char* label :
         {"label", "class", "transcription", "transcript", "sentence", "text", "words"})
      pairs.push_back({name, label});
  }
  return pairs;
}

/// For each file, its rows: each has a `place`, and `cells` or an `error`.
nlohmann::json read_columns(const std::vector<fs::path>& files,
                            const std::vector<std::string>& named, const TextOptions& options,
                            const Monitor& monitor) {
  const TemporaryPath folder = TemporaryPath::folder();
  for (const Script& script : kTextScripts) write_whole(folder.path() / script.name, script.source);
  const fs::path script = folder.path() / "table_labels.py";
  write_whole(script, kTableLabelsScript);
  const nlohmann::json request{
      {"columns", named},
      {"usual_columns", named.empty() ? usual_label_columns() : usual_text_columns()}};
  write_whole(folder.path() / "request.json",
              request.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  std::vector<std::string> words{choose_python(options.python), "-B", script.string()};
  std::vector<SourceFile> copies;
  for (const fs::path& file : files) {
    copies.push_back(is_binary_table({file}) ? SourceFile{file} : blaming(quote_path(file), [&] {
      return as_utf8({file});
    }));
    words.insert(words.end(), {copies.back().path.string(), file.string()});
  }
  const fs::path log = folder.path() / "log";
  const platform::Result<bool> succeeded = platform::run_program(words, log, monitor.poll);
  if (!succeeded || !*succeeded) {
    fail(
        "{} failed to read the labels in {}: {}; give --python a Python 3.10 or later, with "
        "`pyarrow` for Parquet",
        quote(words[0]), quote_path(files[0]),
        succeeded ? last_line_of(log) : succeeded.error().message());
  }
  const auto answer = nlohmann::json::parse(as_text(map_file(folder.path() / "answer.json").bytes));
  if (answer.contains("error")) fail("{}", printable(answer["error"].get<std::string>()));
  return answer.at("tables");
}

std::string place_of_row(const fs::path& file, const nlohmann::json& row) {
  return fmt::format("{}, {}", quote_path(file), row.at("place").get<std::string>());
}

std::vector<std::string> cells_in(const fs::path& file, const nlohmann::json& row) {
  if (row.contains("error"))
    fail("{}: {}", place_of_row(file, row), printable(row["error"].get<std::string>()));
  return row.at("cells");
}

}  // namespace

bool is_label_table(const fs::path& file) {
  if (is_binary_table({file})) return true;
  const std::string extension = lowercase(file.extension().string());
  if (!is_one_of(extension, {".csv", ".tsv", ".jsonl", ".ndjson"})) return false;
  // LJSpeech's metadata.csv has `|` between its cells, no header, and quotation marks as text.
  const std::vector<TextLine> lines = read_lines(file);
  return extension != ".csv" || lines.empty() || std::ranges::count(lines[0].text, '|') != 2 ||
         lines[0].text.find(',') < lines[0].text.find('|');
}

std::vector<Label> read_label_table(const fs::path& file, const TextOptions& options,
                                    const Monitor& monitor) {
  const nlohmann::json tables = read_columns({file}, {}, options, monitor);
  std::vector<Label> labels;
  for (const nlohmann::json& row : tables.at(0)) {
    std::vector<std::string> cells = cells_in(file, row);
    cells.resize(2);
    labels.push_back({cells[0], place_of_row(file, row), cells[1]});
  }
  return labels;
}

std::vector<Label> read_label_column(const std::string& column, const SampleSource& samples,
                                     const TextOptions& options, const Monitor& monitor) {
  // A passage is described as its file, a comma, and its line or row.
  std::vector<fs::path> files;
  NameSet drawn;
  for (size_t i = 0; i < samples.size(); ++i) {
    const std::string& name = *drawn.insert(samples.describe(i)).first;
    const fs::path file = name.substr(0, name.rfind(", "));
    if (std::error_code ignored; file == name || !fs::is_regular_file(file, ignored)) {
      fail_usage(
          "--labels is {}, which is no file or folder; nor can it be a column, since --eval "
          "is no file with a table of text",
          quote(column));
    }
    if (!std::ranges::contains(files, file)) files.push_back(file);
  }
  const nlohmann::json tables = read_columns(files, {column}, options, monitor);
  std::vector<Label> labels;
  for (size_t i = 0; i < files.size(); ++i) {
    for (const nlohmann::json& row : tables.at(i)) {
      const std::string name = files[i].string() + ", " + row.at("place").get<std::string>();
      if (!drawn.contains(name)) continue;
      if (const std::string text = cells_in(files[i], row).at(0); !text.empty())
        labels.push_back({name, place_of_row(files[i], row), text});
    }
  }
  return labels;
}

}  // namespace onnxq

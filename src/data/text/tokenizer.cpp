#include "data/text/tokenizer.h"

#include <nlohmann/json.hpp>

#include "data/python_process.h"
#include "data/text/script.h"
#include "platform/platform.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

using Message = nlohmann::json;

void write_request(const fs::path& folder, const std::vector<SourceFile>& files,
                   const TokenizerJob& job) {
  for (const Script& script : kTextScripts) write_whole(folder / script.name, script.source);
  std::string names;
  for (const SourceFile& file : files)
    names += file.path.string() + '\0' + file.shown.string() + '\0';
  write_whole(folder / "files", names);
  const Message request{{"most_tokens", job.most_tokens},
                        {"most_passages", job.most_passages},
                        {"seed", job.seed ? Message(*job.seed) : Message()},
                        {"skips_bad", job.skips_bad},
                        {"columns", job.columns},
                        {"usual_columns", usual_text_columns()}};
  write_whole(folder / "request.json",
              request.dump(-1, ' ', false, Message::error_handler_t::replace));
}

Message ask_python(const std::vector<SourceFile>& files, const TokenizerJob& job,
                   const Monitor& monitor) {
  // Python looks for modules beside its script, so that lies in a folder of its own.
  const TemporaryPath folder = TemporaryPath::folder();
  const fs::path answer = folder.path() / "answer.json";
  const fs::path log = folder.path() / "log";
  write_request(folder.path(), files, job);
  write_whole(answer, "no answer");
  const std::string python = choose_python(job.python);
  constexpr std::string_view kFix = "give --python a Python 3.10 or later that has `tokenizers`";
  const platform::Result<bool> succeeded = platform::run_program(
      {python, "-B", folder.path().string(), job.tokenizer.string(), job.config.string()}, log,
      monitor.poll);
  if (!succeeded) {
    fail("text is tokenized in Python, but onnxq cannot run {}: {}; {}", quote(python),
         succeeded.error().message(), kFix);
  }
  const MappedFile file = map_file(answer);
  if (!*succeeded || as_text(file.bytes) == "no answer") {
    const std::string said = last_line_of(log);
    const bool lacks_memory = lowercase(said).contains("memory") || said.contains("failed to map");
    fail("{} failed to tokenize the text: {}; {}", quote(python),
         said.empty() ? "it ended without a message" : said,
         lacks_memory ? "allow the process more memory" : kFix);
  }
  Message parsed = Message::parse(as_text(file.bytes), nullptr, /*allow_exceptions=*/false);
  if (!parsed.is_object()) fail_scratch("the tokens were cut short");
  return parsed;
}

}  // namespace

Tokenized tokenize(const std::vector<SourceFile>& files, const TokenizerJob& job,
                   const Monitor& monitor) {
  const Message answer = ask_python(files, job, monitor);
  if (answer.contains("error")) fail("{}", printable(answer["error"].get<std::string>()));
  Tokenized result{.most_tokens = answer.at("most_tokens"),
                   .padding = answer.at("padding"),
                   .drawn_from = answer.at("drawn_from"),
                   .columns = answer.at("columns"),
                   .rows_without_text = answer.at("rows_without_text"),
                   .has_even_tabs = answer.at("has_even_tabs")};
  for (const Message& encoded : answer.at("passages")) {
    TokenizedPassage& entry = result.passages.emplace_back();
    entry.file = encoded.at("file");
    entry.place = encoded.at("place");
    entry.error = printable(encoded.value("error", ""));
    entry.ids = encoded.value("ids", entry.ids);
    entry.types = encoded.value("types", entry.types);
    entry.is_cut = encoded.value("cut", false);
  }
  return result;
}

}  // namespace onnxq

#include "data/text/tokenizer.h"

#include <cstdlib>

#include "data/text/script.h"
#include "platform/platform.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

using Message = nlohmann::json;

std::string choose_python(const fs::path& named) {
  if (!named.empty()) return named.string();
  const char* chosen = std::getenv("ONNXQ_PYTHON");
  if (chosen && *chosen != '\0') return chosen;
  std::error_code ignored;
  return std::string(fs::exists(kBuildPython, ignored) ? kBuildPython : "python3");
}

void write_whole(const fs::path& path, std::string_view text) {
  PendingFile file(path);
  file.write(text);
  file.commit();
}

std::string last_line_of(const fs::path& log) {
  const MappedFile file = map_file(log);
  std::string_view text = as_text(file.bytes);
  text = text.substr(0, text.find_last_not_of('\n') + 1);
  return printable(text.substr(text.rfind('\n') + 1));
}

Message ask_python(const TokenizerJob& job, Message passages, const Monitor& monitor) {
  // Python looks for modules beside its script, so that lies in a folder of its own.
  const TemporaryPath folder = TemporaryPath::folder();
  const fs::path script = folder.path() / "tokenize_passages.py";
  const fs::path request = folder.path() / "request.json";
  const fs::path answer = folder.path() / "answer.json";
  const fs::path log = folder.path() / "log";
  write_whole(script, kTokenizerScript);
  write_whole(request,
              Message{{"most_tokens", job.most_tokens}, {"passages", std::move(passages)}}.dump());
  const std::string python = choose_python(job.python);
  constexpr std::string_view kFix = "give --python a Python 3.10 or later that has `tokenizers`";
  const platform::Result<bool> succeeded = platform::run_program(
      {python, script, job.tokenizer, job.config, request, answer}, log, monitor.poll);
  if (!succeeded) {
    fail("text is tokenized in Python, but onnxq cannot run {}: {}; {}", quote(python),
         succeeded.error().message(), kFix);
  }
  if (std::error_code ignored; !*succeeded || !fs::exists(answer, ignored))
    fail("{} failed to tokenize the text: {}; {}", quote(python), last_line_of(log), kFix);
  return Message::parse(as_text(map_file(answer).bytes));
}

}  // namespace

Tokenized tokenize(const std::vector<Passage>& passages, const TokenizerJob& job,
                   const Monitor& monitor) {
  Message contents = Message::array();
  for (const Passage& passage : passages) {
    if (passage.error.empty()) contents.push_back(passage.content);
  }
  const Message answer = ask_python(job, std::move(contents), monitor);
  if (answer.contains("error")) fail("{}", printable(answer["error"].get<std::string>()));
  Tokenized result{.most_tokens = answer.at("most_tokens"),
                   .padding = answer.at("padding"),
                   .vocabulary = answer.at("vocabulary")};
  size_t next = 0;
  for (const Passage& passage : passages) {
    TokenizedPassage& entry = result.passages.emplace_back(passage.line);
    entry.error = passage.error;
    if (!entry.error.empty()) continue;
    const Message& encoded = answer.at("passages").at(next++);
    entry.error = printable(encoded.value("error", ""));
    entry.ids = encoded.value("ids", entry.ids);
    entry.types = encoded.value("types", entry.types);
    entry.is_cut = encoded.value("cut", false);
  }
  return result;
}

}  // namespace onnxq

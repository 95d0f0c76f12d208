#include "data/jsonl.h"

#include <fstream>

#include "data/json_sample.h"
#include "data/text_file.h"

namespace onnxq {
namespace {

Sample read_line(const std::filesystem::path& path, const Line& line, const InputSpecs& inputs) {
  thread_local std::string text;  // Reused, to spare each line its page faults.
  text.resize(line.size);
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(line.offset));
  if (!file.read(text.data(), static_cast<std::streamsize>(text.size()))) {
    fail("the file changed while it was read; run again once it is complete");
  }
  return parse_json_sample(text, inputs);
}

}  // namespace

Reader read_jsonl(const SourceFile& source, const InputSpecs& inputs) {
  const std::string place = quote_path(source.shown);
  const SourceFile file = blaming(place, [&] { return as_utf8(source); });
  const auto lines = std::make_shared<const std::vector<Line>>(
      blaming(place, [&] { return index_lines(file.path); }));
  if (lines->empty()) fail("{} holds no samples; write one JSON object a line", place);
  return blaming_samples(
      {lines->size(), [=](size_t i) { return read_line(file.path, (*lines)[i], inputs); },
       [=](size_t i) {
         return fmt::format("{}, line {}", file.shown.string(), (*lines)[i].number);
       }});
}

}  // namespace onnxq

#include "data/python_process.h"

#include "core/files.h"
#include "core/text.h"
#include "data/bytes.h"
#include "data/text/script.h"
#include "platform/platform.h"

namespace onnxq {
namespace fs = std::filesystem;

std::string choose_python(const fs::path& named) {
  if (!named.empty()) return named.string();
  if (std::string chosen = platform::variable("ONNXQ_PYTHON"); !chosen.empty()) return chosen;
  std::error_code ignored;
  return std::string(fs::exists(kBuildPython, ignored) ? kBuildPython : platform::kPython);
}

void write_whole(const fs::path& path, std::string_view text) {
  PendingFile file(path);
  file.write(text);
  file.commit();
}

std::string last_line_of(const fs::path& log) {
  const MappedFile file = map_file(log);
  std::string_view text = as_text(file.bytes);
  text = text.substr(0, text.find_last_not_of("\r\n") + 1);
  return printable(text.substr(text.rfind('\n') + 1));
}

}  // namespace onnxq

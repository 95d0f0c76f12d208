#include "capture/model_names.h"

#include <absl/strings/ascii.h>

#include "bundle/model_folder.h"
#include "bundle/replacing.h"
#include "core/text.h"

namespace onnxq {
namespace fs = std::filesystem;

fs::path find_source(const fs::path& copy, const std::vector<std::string>& words) {
  std::error_code ignored;
  const auto is_same = [&](const fs::path& file) {
    return is_model_name(file) && fs::is_regular_file(file, ignored) &&
           fs::file_size(file, ignored) == fs::file_size(copy, ignored) &&
           !holds_other_bytes(file, copy);
  };
  for (const std::string& word : words) {
    const fs::path path = word.starts_with('-') ? word.substr(word.find('=') + 1) : word;
    if (is_same(path)) return fs::absolute(path);
    for (fs::directory_iterator entry(path, ignored); entry != fs::directory_iterator();
         entry.increment(ignored)) {
      if (is_same(entry->path())) return fs::absolute(entry->path());
    }
  }
  return {};
}

std::string name_model(const fs::path& source, uint64_t digest,
                       const std::vector<CapturedModel>& others) {
  constexpr size_t kLongestName = 100;
  std::string stem = source.stem().string().substr(0, kLongestName);
  // The name goes through JSON and back, and into shell commands.
  const auto is_odd = [](char c) {
    return !absl::ascii_isalnum(c) && !std::string_view("._-+").contains(c);
  };
  std::ranges::replace_if(stem, is_odd, '_');
  stem.erase(0, stem.find_first_not_of(".-"));
  const bool is_taken = std::ranges::any_of(
      others, [&](const CapturedModel& other) { return lowercase(other.name) == lowercase(stem); });
  if (!stem.empty() && !is_taken && stem != "capture.json") return stem;
  return fmt::format("{}-{:08x}", stem.empty() ? "model" : stem, digest >> 32);
}

}  // namespace onnxq

#include "data/test_data.h"

#include <algorithm>

#include "data/fit.h"
#include "data/folder.h"
#include "graph/io.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

std::optional<fs::path> input_file(const fs::path& set, size_t position) {
  const fs::path path = set / fmt::format("input_{}.pb", position);
  std::error_code ignored;
  return fs::exists(path, ignored) ? std::optional(path) : std::nullopt;
}

}  // namespace

std::vector<fs::path> find_test_data_sets(const fs::path& folder) {
  if (input_file(folder, 0)) return {folder};
  std::vector<fs::path> sets = list_folder(folder);
  std::erase_if(sets, [](const fs::path& path) {
    return !path.filename().string().starts_with("test_data_set_") || !is_folder(path);
  });
  // The names are sorted already, and a longer number is a larger one.
  std::ranges::stable_sort(sets, {}, [](const fs::path& path) { return path.native().size(); });
  return sets;
}

Reader read_test_data(std::vector<fs::path> sets, const InputSpecs& inputs) {
  return read_files(std::move(sets), [names = required_names(inputs)](const fs::path& set) {
    Sample sample;
    while (const std::optional<fs::path> file = input_file(set, sample.size())) {
      const bool named = sample.size() < names.size();
      sample.push_back({named ? names[sample.size()] : file->stem().string(), load_tensor(*file)});
    }
    if (sample.size() < names.size()) {
      fail("input_{}.pb, for the model's input {}, is missing", sample.size(),
           quote(names[sample.size()]));
    }
    if (names.empty() && sample.size() == 1) sample[0].name.clear();
    return sample;
  });
}

}  // namespace onnxq

#include "labels/matching.h"

#include <ranges>

#include "core/containers.h"
#include "core/text.h"
#include "data/folder.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// How many folders agree, from the file outwards. -1 if the innermost do not: `train/1.png` is no
/// label for `val/1.png`.
int agreeing_folders(const fs::path& named, const fs::path& file) {
  const auto folders_of = [](const fs::path& path) {
    std::vector<fs::path> folders(std::from_range,
                                  path.lexically_normal().relative_path().parent_path());
    std::erase(folders, "..");
    std::ranges::reverse(folders);
    return folders;
  };
  const std::vector<fs::path> wanted = folders_of(named);
  const auto count =
      std::ranges::mismatch(wanted, folders_of(fs::absolute(file))).in1 - wanted.begin();
  return count == 0 && !wanted.empty() ? -1 : static_cast<int>(count);
}

using FilesByName = NameMap<std::vector<const fs::path*>>;

/// The files that fit best. The name may lack the file's extension, or have another.
std::vector<std::string> best_files(const FilesByName& files, std::string name) {
  std::ranges::replace(name, '\\', '/');
  const fs::path named = name;
  for (const fs::path& key : {named.filename(), named.stem()}) {
    const std::vector<const fs::path*>* candidates = lookup(files, key.string());
    if (!candidates) continue;
    std::vector<std::string> best;
    int most = 0;
    for (const fs::path* file : *candidates) {
      const int count = agreeing_folders(named, *file);
      if (count > most) best.clear();
      most = std::max(most, count);
      if (count == most) best.push_back(file->string());
    }
    if (!best.empty()) return best;
  }
  return {};
}

}  // namespace

std::vector<fs::path> list_sample_files(const fs::path& place) {
  std::vector<fs::path> files = is_folder(place) ? list_tree(place) : std::vector{place};
  std::erase_if(files, [](const fs::path& file) {
    return is_one_of(lowercase(file.extension().string()),
                     {".txt", ".lab", ".json", ".jsonl", ".csv", ".tsv", ".xml", ".yaml", ".yml",
                      ".md", ".cache"});
  });
  return files;
}

void match_to_files(std::vector<Label>& labels, const std::vector<fs::path>& files,
                    const fs::path& place) {
  FilesByName by_name;
  for (const fs::path& file : files) {
    by_name[file.filename().string()].push_back(&file);
    if (file.has_extension()) by_name[file.stem().string()].push_back(&file);
  }
  NameMap<const Label*> taken;
  std::vector<const Label*> unmatched;
  for (Label& label : labels) {
    const std::vector<std::string> best = best_files(by_name, label.sample);
    if (best.empty()) {
      unmatched.push_back(&label);
      continue;
    }
    if (best.size() > 1) {
      fail("{}: the label for {} fits {}; name the sample with its folder and extension",
           label.place, quote(label.sample), quote_list(best));
    }
    label.sample = best[0];
    const Label& first = *taken.try_emplace(label.sample, &label).first->second;
    if (&first != &label &&
        (first.text != label.text || !first.boxes.empty() || !label.boxes.empty())) {
      fail("{}: {} has another label already, from {}; keep one", label.place, quote(label.sample),
           first.place);
    }
  }
  if (unmatched.empty()) return;
  fail("{}: the label for {} matches no sample in {}{}; add the sample, or remove the label",
       unmatched[0]->place, quote(unmatched[0]->sample), quote_path(place),
       unmatched.size() == 1 ? "" : fmt::format(", and nor do {} more", unmatched.size() - 1));
}

}  // namespace onnxq

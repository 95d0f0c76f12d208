#include "data/folder.h"

#include <algorithm>
#include <set>

#include "core/containers.h"
#include "core/text.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

bool is_clutter(const std::string& name) {
  return name.starts_with('.') ||
         is_one_of(lowercase(name), {"__macosx", "thumbs.db", "desktop.ini", "@eadir"});
}

void add_tree(const fs::path& folder, std::set<fs::path>& visited, std::vector<fs::path>& files) {
  std::error_code ignored;  // Listing the folder reports it.
  if (!visited.insert(fs::canonical(folder, ignored)).second) return;
  for (fs::path& path : list_folder(folder)) {
    if (is_folder(path)) {
      add_tree(path, visited, files);
    } else {
      files.push_back(std::move(path));
    }
  }
}

}  // namespace

bool is_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

std::vector<fs::path> list_folder(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (!is_clutter(entry->path().filename().string())) paths.push_back(entry->path());
  }
  if (error) fail("cannot read the folder {}: {}", quote_path(folder), error.message());
  std::ranges::sort(paths);
  return paths;
}

std::vector<fs::path> list_tree(const fs::path& folder) {
  std::set<fs::path> visited;
  std::vector<fs::path> files;
  add_tree(folder, visited, files);
  return files;
}

}  // namespace onnxq

#include "core/pending_folder.h"

#include "core/text.h"
#include "platform/platform.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

fs::path whole_folder_path(const fs::path& folder) {
  const fs::path path = real_path(folder / ".").lexically_normal();
  return path.has_filename() ? path : path.parent_path();
}

/// Renaming works only within a file system, and a failed run must leave no new folder behind.
fs::path nearest_folder(const fs::path& wanted, const fs::path& shown) {
  const fs::path path = nearest_existing(wanted);
  if (std::error_code ignored; !fs::is_directory(path, ignored)) {
    fail("cannot write {}: {} is not a folder; choose another name", quote_path(shown),
         quote_path(path));
  }
  return path;
}

}  // namespace

PendingFolder::PendingFolder(const fs::path& destination)
    : shown_(destination),
      destination_(whole_folder_path(destination)),
      staging_(TemporaryPath::folder_in(nearest_folder(destination_, destination))) {}

fs::path PendingFolder::stage(const fs::path& name) const {
  const fs::path target = destination_ / name;
  if (std::error_code ignored; fs::exists(target, ignored)) {
    if (is_stream(target))
      fail("cannot write {}: it is not a regular file; remove it", quote_path(shown_ / name));
    const PendingFile refuses_what_is_protected(shown_ / name);
  } else {
    const TemporaryPath refuses_what_is_protected =
        TemporaryPath::folder_in(nearest_folder(target.parent_path(), shown_ / name));
  }
  return staging_.path() / name;
}

void PendingFolder::commit() const {
  std::vector<fs::path> names;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(staging_.path())) {
    if (entry.is_regular_file()) names.push_back(entry.path().lexically_relative(staging_.path()));
  }
  for (const fs::path& name : names) stage(name);

  const auto uninterrupted = defer_interrupts();
  const auto move = [&](const fs::path& from, const fs::path& to) {
    std::error_code error;
    fs::create_directories(to.parent_path(), error);
    if (!error) error = platform::replace(from, to);
    if (error) {
      fail("cannot write {}: {}; choose a place that you can write to", quote_path(shown_),
           error.message());
    }
  };
  if (std::error_code ignored; !fs::exists(destination_, ignored))
    return move(staging_.path(), destination_);
  for (const fs::path& name : names) move(staging_.path() / name, destination_ / name);
}

}  // namespace onnxq

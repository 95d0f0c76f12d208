// Reading files without copying them, and writing them whole or not at all.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "onnxq/error.h"

namespace onnxq {

/// A file's bytes, mapped for as long as a copy of `owner` lives.
struct MappedFile {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;
};
MappedFile map_file(const std::filesystem::path& path);

/// The absolute path with every link followed, even one whose target does not exist yet.
std::filesystem::path real_path(const std::filesystem::path& path);

/// `path` if it exists, else the nearest of its parents that does.
std::filesystem::path nearest_existing(std::filesystem::path path);

/// The temporary folder has no room. Work that only adds detail to a report can go on without it.
class ScratchError : public Error {
 public:
  using Error::Error;
};
[[noreturn]] void fail_scratch(std::string_view reason);

/// Whether `path` is a device, a pipe, or the file behind standard output or error. Such a file is
/// written to rather than replaced.
bool is_stream(const std::filesystem::path& path);

/// While the result lives, an interrupt waits, so that several files appear together or not at all.
[[nodiscard]] std::unique_lock<std::recursive_mutex> defer_interrupts();

/// A uniquely named file or folder that is removed on destruction, or on `abandon_temporaries`.
class TemporaryPath {
 public:
  /// An empty folder under the system's temporary folder.
  static TemporaryPath folder();
  /// An empty, hidden folder in `parent`, or as near to it as exists.
  static TemporaryPath folder_in(const std::filesystem::path& parent);
  /// A name, not yet created, in the same folder as `path`.
  static TemporaryPath beside(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return *path_; }

 private:
  explicit TemporaryPath(const std::filesystem::path& path);
  std::shared_ptr<const std::filesystem::path> path_;
};

/// A file that replaces `destination` on `commit`; until then `destination` is untouched.
/// Opening it early finds an unwritable destination before the work is done.
class PendingFile {
 public:
  /// Missing parent folders are created, and a stream gets all its bytes, on `commit`.
  explicit PendingFile(const std::filesystem::path& destination);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Flushes to disk, which is where a full one may first show. `commit` does it if needed.
  void finish();
  void commit();
  bool goes_to_stream() const { return stream_ >= 0; }

 private:
  void open_stream();
  void check(std::error_code error) const;

  std::filesystem::path shown_;
  std::filesystem::path destination_;
  std::optional<TemporaryPath> temporary_;
  int descriptor_ = -1;
  int stream_ = -1;
  bool writes_scratch_ = false;  ///< The bytes now go to the system's temporary folder.
};

/// Commits the files in order, once all are whole.
void commit_together(const std::vector<PendingFile*>& files);

}  // namespace onnxq

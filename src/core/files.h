// Reading files without copying them, and writing them whole or not at all.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace onnxq {

/// A file's bytes, mapped for as long as a copy of `owner` lives.
struct MappedFile {
  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;
};
MappedFile map_file(const std::filesystem::path& path);

/// A uniquely named file or folder that is removed on destruction, or on `abandon_temporaries`.
class TemporaryPath {
 public:
  /// An empty folder under the system's temporary folder.
  static TemporaryPath folder();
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
  /// Creates missing parent folders. A device or a pipe is written in place.
  explicit PendingFile(const std::filesystem::path& destination);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  /// Flushes to disk, which is where a full one may first show. `commit` does it if needed.
  void finish();
  void commit();

 private:
  [[noreturn]] void fail_with(int error) const;

  std::filesystem::path shown_;
  std::filesystem::path destination_;
  std::optional<TemporaryPath> temporary_;
  int descriptor_ = -1;
};

}  // namespace onnxq

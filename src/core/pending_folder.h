// Writing a folder of files whole or not at all.
#pragma once

#include "core/files.h"

namespace onnxq {

/// Files wait in a hidden folder, and appear in `destination` on `commit`. What is there under
/// other names stays.
class PendingFolder {
 public:
  explicit PendingFolder(const std::filesystem::path& destination);

  /// Where to write the file `name`, which is relative. Throws if it could not be committed.
  std::filesystem::path stage(const std::filesystem::path& name) const;
  void commit() const;

 private:
  std::filesystem::path shown_;
  std::filesystem::path destination_;
  TemporaryPath staging_;
};

}  // namespace onnxq

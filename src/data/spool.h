// Temporary copies of data that cannot be read at random where it is.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>

#include "core/files.h"
#include "data/bytes.h"

namespace onnxq {

/// A file to read from, and the name by which the user knows its content.
struct SourceFile {
  std::filesystem::path shown;
  std::filesystem::path path = shown;
  std::optional<TemporaryPath> folder;  ///< Keeps a temporary copy alive.
};

using ByteSink = std::function<void(Bytes)>;

/// A temporary file of what `produce` passes to its sink.
SourceFile spool(const std::filesystem::path& shown,
                 const std::function<void(const ByteSink&)>& produce);

/// Passes a file or a pipe to `sink` in blocks that, but for the last, have the same even size.
/// Unlike a mapping, that leaves none of a large file counted as this process's memory.
void read_blocks(const std::filesystem::path& path, const ByteSink& sink);

}  // namespace onnxq

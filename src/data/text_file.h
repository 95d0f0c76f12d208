// Text files in the encodings and line endings that editors and shells produce.
#pragma once

#include <cstdint>
#include <vector>

#include "data/spool.h"

namespace onnxq {

/// `file` itself, or a UTF-8 copy if it is UTF-16, with or without a byte-order mark.
SourceFile as_utf8(const SourceFile& file);

/// A clone without Git LFS has a few lines of text in the place of each large file.
void refuse_lfs_pointer(const std::filesystem::path& path, std::string_view content);

/// All of a small file, as UTF-8.
std::string read_text(const std::filesystem::path& path);

struct Line {
  uint64_t offset = 0;  ///< Of the first character after blanks and a byte-order mark.
  uint64_t size = 0;
  uint64_t number = 1;
};

/// The lines that are neither blank nor `#` comments. LF, CRLF and CR each end a line.
std::vector<Line> index_lines(const std::filesystem::path& path);

}  // namespace onnxq

// The part of a repository's README.md that lists the quantized files.
#pragma once

#include "onnxq/quantize.h"

namespace onnxq {

struct CardRow {
  std::filesystem::path file;  ///< Relative to the repository.
  std::string_view dtype;
  std::string_view backend;
  uint64_t bytes = 0;
  bool is_float = false;
  std::optional<Verification> verification;
};

/// `card` with a section for these files, in the place of the one from an earlier run or else at
/// its end. It may be empty.
std::string with_file_table(std::string card, const std::vector<CardRow>& rows);

}  // namespace onnxq

#pragma once

#include "core/text.h"

namespace onnxq {

/// `quote_list` of files in a model's folder, spelled with `/` on every system.
inline std::string quote_files(const std::vector<std::filesystem::path>& files) {
  std::vector<std::string> names;
  names.reserve(files.size());
  for (const std::filesystem::path& file : files) names.push_back(file.generic_string());
  return quote_list(names);
}

}  // namespace onnxq

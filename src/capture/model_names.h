// What to call a program's models.
#pragma once

#include "onnxq/capture.h"

namespace onnxq {

/// The file that has the bytes of `copy`, among those that `words` name or that lie in a folder
/// that they name. Empty if there is none.
std::filesystem::path find_source(const std::filesystem::path& copy,
                                  const std::vector<std::string>& words);

/// A name for a folder that none of `others` has. `source` may be empty.
std::string name_model(const std::filesystem::path& source, uint64_t digest,
                       const std::vector<CapturedModel>& others);

}  // namespace onnxq

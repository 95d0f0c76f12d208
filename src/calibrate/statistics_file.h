// Statistics as a versioned JSON file. docs/statistics.md describes it.
#pragma once

#include <string_view>

#include "calibrate/statistics.h"

namespace onnxq {

struct SavedStatistics {
  std::string model;  ///< The fingerprint of the user's model.
  uint64_t samples = 0;
  /// By provenance. A tensor that was watched and never computed is there, with no runs.
  Statistics tensors;

  bool operator==(const SavedStatistics&) const = default;
};

std::string format_statistics(const SavedStatistics& saved);
SavedStatistics parse_statistics(std::string_view text);

}  // namespace onnxq

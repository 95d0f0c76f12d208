// From the files that the tap wrote for a model's runs to a folder of ordinary samples.
#pragma once

#include "onnxq/capture.h"
#include "tap/ledger.h"

namespace onnxq {

/// Removes each of the tap's files once it is read, and fills in the counts in `model`.
void save_runs(const tap::Ledger& ledger, size_t number, const std::filesystem::path& folder,
               CapturedModel& model);

}  // namespace onnxq

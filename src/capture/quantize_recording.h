// `quantize` on the folder that `capture` wrote.
#pragma once

#include "onnxq/quantize.h"

namespace onnxq {

bool is_recording(const std::filesystem::path& folder);

/// Quantizes each model on its own samples, and lists in `output` what each result replaces.
std::vector<QuantizeReport> quantize_recording(const std::filesystem::path& folder,
                                               const std::filesystem::path& output,
                                               const QuantizeOptions& options,
                                               const Monitor& monitor);

}  // namespace onnxq

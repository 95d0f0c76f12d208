// Whether a run fuses a model's attention, and what it then tells the user.
#pragma once

#include "request/request.h"

namespace onnxq {

/// Throws if `--bundle genai` contradicts another option.
void check_genai_request(const QuantizeOptions& options, const Scheme& scheme);

/// Sets `request.is_fused`.
Model fuse_if_wanted(const Job& job, const QuantizeOptions& options, Request& request,
                     Model prepared);

}  // namespace onnxq

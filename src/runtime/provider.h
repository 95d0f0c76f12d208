// Execution providers: those built into the runtime, and plugins. Only runtime/ includes this.
#pragma once

#include "onnxq/verification.h"
#include "runtime/library.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Sets the runtime's provider and its options, and loads its plugin if it has one.
void choose_provider(const RuntimeOptions& options, Runtime& runtime);

void append_provider(const Runtime& runtime, OrtSessionOptions* options);

/// Nothing on the CPU, or where the runtime does not tell.
std::optional<Placement> read_placement(const Library& library, const std::string& provider,
                                        const OrtSession* session);

}  // namespace onnxq

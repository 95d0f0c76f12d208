// Execution providers: those built into the runtime, and plugins. Only runtime/ includes this.
#pragma once

#include "runtime/library.h"
#include "runtime/runtime.h"

namespace onnxq {

/// The first version of the runtime's interface that tells where it put each node.
constexpr uint32_t kPlacementApi = 24;

/// As `--provider` spells it.
std::string flag_name(const std::string& provider);

/// Sets the runtime's provider and its options, and loads its plugin if it has one.
void choose_provider(const RuntimeOptions& options, Runtime& runtime);

void append_provider(const Runtime& runtime, OrtSessionOptions* options);

}  // namespace onnxq

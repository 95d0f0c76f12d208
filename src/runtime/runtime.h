// ONNX Runtime, loaded at run time so that users can calibrate and verify on the one they deploy.
#pragma once

#include <memory>
#include <string>

#include "onnxq/monitor.h"
#include "onnxq/runtime.h"

namespace onnxq {

struct Library;

/// How a quantized model runs here, so as to give the numbers that its target will.
enum class Integers {
  native,
  /// The target's kernels do not saturate, so this CPU's must be kept from it, at a cost in time.
  unsaturated,
  /// Q/DQ pairs run as written, between float kernels.
  simulated,
};

/// What every stage that runs a model needs.
struct Runtime {
  const Library* library = nullptr;  ///< Lives until the process ends.
  std::string version;
  std::string provider;  ///< The runtime's own name for it; empty for the CPU.
  std::vector<std::filesystem::path> custom_ops;
  int threads = 1;
  Monitor monitor;
  Integers integers = Integers::native;
};

Runtime load_runtime(const RuntimeOptions& options, Monitor monitor = {});

}  // namespace onnxq

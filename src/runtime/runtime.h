// ONNX Runtime, loaded at run time so that users can calibrate and verify on the one they deploy.
#pragma once

#include <memory>
#include <string>

#include "onnxq/monitor.h"
#include "onnxq/runtime.h"

namespace onnxq {

struct Library;

/// What every stage that runs a model needs.
struct Runtime {
  const Library* library = nullptr;  ///< Lives until the process ends.
  std::string version;
  std::string provider;  ///< The runtime's own name for it; empty for the CPU.
  std::vector<std::filesystem::path> custom_ops;
  int threads = 1;
  Monitor monitor;
};

Runtime load_runtime(const RuntimeOptions& options, Monitor monitor = {});

}  // namespace onnxq

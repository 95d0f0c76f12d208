// ONNX Runtime, loaded at run time so that users can calibrate and verify on the one they deploy.
#pragma once

#include <atomic>
#include <map>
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
  /// int8 activations stay int8, as on ARM, where x86 would rewrite them to uint8.
  signed_kernels,
  /// Q/DQ pairs run as written, between float kernels.
  simulated,
};

/// What every stage that runs a model needs.
struct Runtime {
  const Library* library = nullptr;  ///< Lives until the process ends.
  std::string version;
  std::string provider;  ///< The runtime's full name for it; empty for the CPU.
  std::vector<std::filesystem::path> custom_ops;
  int threads = 1;
  Monitor monitor;
  Integers integers = Integers::native;
  std::map<std::string, std::string> provider_options;
  /// A provider that compiles whole models or shaders, and so takes only finished ones. All else
  /// runs on the CPU.
  std::string final_provider;
  /// With one, a run's result does not depend on `threads`.
  int threads_per_run = 1;
  /// The most memory that a first run has taken so far. Copies share it.
  std::shared_ptr<std::atomic<uint64_t>> bytes_per_run = std::make_shared<std::atomic<uint64_t>>();

  /// Whether this is ONNX Runtime 1.`minor` or later, for a `minor` up to 24.
  bool is_at_least(int minor) const;
};

/// The runtime on which a finished model runs.
Runtime deployed(Runtime runtime);

/// Whether software stands in for the device of `final_provider`. It gives its numbers, but not its
/// speed.
bool is_emulated(const Runtime& runtime);

/// Whether finished models run on a GPU, and the float model on the CPU.
bool deploys_on_gpu(const Runtime& runtime);

Runtime load_runtime(const RuntimeOptions& options, Monitor monitor = {});

}  // namespace onnxq

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "onnxq/monitor.h"
#include "onnxq/runtime.h"
#include "onnxq/samples.h"
#include "onnxq/scheme.h"
#include "onnxq/verification.h"

namespace onnxq {

struct InspectOptions {
  SampleInput calibration;
  SampleOptions samples;
  std::optional<TargetName> target;
  std::filesystem::path json_report;
  RuntimeOptions runtime;
};

void declare_options(InspectOptions& options, auto&& declare) {
  declare(options.calibration,
          Option{"calibration", "DATA",
                 "Samples; the first is timed (default: zeros, if the shapes are fixed)", 'c'});
  declare(options.target,
          Option{"target", "NAME", "Also check the model against this target's rules"});
  declare(options.json_report,
          output_option("json-report", "FILE", "Also write the report as JSON"));
  declare_options(options.samples, declare);
  declare_options(options.runtime, declare);
}

/// An input, an output or a constant.
struct TensorSummary {
  std::string name;
  std::string type;
  std::string shape;
  uint64_t bytes = 0;  ///< Of a constant.
};

/// The constants of one element type.
struct StorageShare {
  std::string type;
  size_t tensors = 0;
  uint64_t bytes = 0;
};

enum class KernelKind {
  integer,
  floating,
  /// Work between kernels: quantizing, dequantizing and changing the layout.
  conversion,
};

constexpr auto choices(KernelKind /*tag*/) {
  return std::to_array<Choice<KernelKind>>({{"integer", KernelKind::integer},
                                            {"float", KernelKind::floating},
                                            {"conversion", KernelKind::conversion}});
}

/// The kernels of one operator and kind in the graph that the runtime runs.
struct KernelShare {
  std::string op;
  KernelKind kind = KernelKind::floating;
  size_t count = 0;
  std::optional<double> ms;  ///< In one profiled run on one thread.
};

/// A node of a quantized model that runs in float.
struct Fallback {
  std::string node;
  std::string op;
  std::string reason;
  std::optional<double> ms;
};

struct InspectReport {
  std::filesystem::path model;
  uint64_t bytes = 0;
  std::string form;  ///< "float", "qdq", "qlinear", "dynamic" or "weights-only".
  int opset = 0;
  size_t nodes = 0;
  std::vector<TensorSummary> inputs;
  std::vector<TensorSummary> outputs;
  std::vector<StorageShare> storage;   ///< Largest first.
  std::vector<TensorSummary> largest;  ///< The few largest constants.
  std::string runtime_version;
  std::vector<KernelShare> kernels;  ///< Slowest, or else most frequent, first.
  std::vector<Fallback> fallbacks;
  std::optional<double> total_ms;
  std::optional<TargetName> target;
  std::vector<Violation> violations;
  std::vector<std::string> warnings;
};

/// What a model holds, and what the runtime makes of it.
InspectReport inspect(const std::filesystem::path& model, const InspectOptions& options = {},
                      const Monitor& monitor = {});

std::string to_text(const InspectReport& report);
std::string to_json(const InspectReport& report);

}  // namespace onnxq

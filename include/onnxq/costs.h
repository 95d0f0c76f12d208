// Measuring what kernels cost on a device, so that `quantize` can choose forms for it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "onnxq/monitor.h"
#include "onnxq/runtime.h"
#include "onnxq/scheme.h"

namespace onnxq {

struct CostOptions {
  std::optional<TargetName> target;
  std::filesystem::path timer;
  RuntimeOptions runtime;
};

void declare_options(CostOptions& options, auto&& declare) {
  declare(
      options.target,
      Option{"target", "NAME",
             "Whose kernels to time (default: the provider's; on the CPU, ort-cpu or ort-arm)"});
  declare(options.timer,
          Option{"timer", "PROGRAM", "Let this program time the models, on another device"});
  declare_options(options.runtime, declare);
}

/// How much faster one kind of work is in one form than in float, over all the sizes that were
/// timed.
struct KernelGain {
  std::string work;
  std::string form;
  double speedup = 1;
};

struct CostReport {
  std::filesystem::path output;
  TargetName target = TargetName::ort_cpu;
  std::string measured_on;
  std::vector<KernelGain> gains;
};

/// Times small models of each kind of work in each form, and saves their prices to `output`, for
/// `QuantizeOptions::costs`. If this throws, no file has been written or changed.
CostReport measure_costs(const std::filesystem::path& output, const CostOptions& options,
                         const Monitor& monitor = {});

std::string to_text(const CostReport& report);

}  // namespace onnxq

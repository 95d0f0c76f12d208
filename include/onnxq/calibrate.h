#pragma once

#include <filesystem>
#include <optional>

#include "onnxq/method.h"
#include "onnxq/monitor.h"
#include "onnxq/runtime.h"
#include "onnxq/samples.h"
#include "onnxq/scheme.h"

namespace onnxq {

struct CalibrateOptions {
  SampleInput calibration;
  SampleOptions samples;
  TargetName target = TargetName::ort_cpu;
  bool all_operators = false;
  std::filesystem::path tensorrt;
  /// These two only shape the TensorRT tables: saved statistics serve every method.
  std::optional<Method> method;
  double percentile = kDefaultPercentile;
  RuntimeOptions runtime;
};

void declare_options(CalibrateOptions& options, auto&& declare) {
  declare(options.calibration, Option{"calibration", "DATA", "Samples to calibrate on", 'c'});
  declare(options.target,
          Option{"target", "NAME", "Observe the tensors that this target quantizes"});
  declare(options.all_operators,
          Option{"all-operators", "", "Observe those that `quantize --all-operators` needs"});
  declare(options.tensorrt,
          output_option("tensorrt", "DIR", "Also write TensorRT's tables to this folder"));
  declare(options.method,
          Option{"method", "NAME", "How to choose the tables' ranges (default: minmax)"});
  declare(
      options.percentile,
      Option{"percentile", "P", "The percentage of values to keep; implies --method percentile"});
  declare_options(options.samples, declare);
  declare_options(options.runtime, declare);
}

struct CalibrateReport {
  std::filesystem::path output;
  std::filesystem::path tables;  ///< The folder of the TensorRT tables, if any.
  size_t samples = 0;
  size_t tensors = 0;
  size_t table_tensors = 0;  ///< In the TensorRT tables.
};

/// Saves the statistics of `model` to `output`, for `QuantizeOptions::stats`. If this throws, no
/// file has been written or changed.
CalibrateReport calibrate(const std::filesystem::path& model, const std::filesystem::path& output,
                          CalibrateOptions options, const Monitor& monitor = {});

std::string to_text(const CalibrateReport& report);
std::string to_json(const CalibrateReport& report);

}  // namespace onnxq

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "onnxq/method.h"
#include "onnxq/monitor.h"
#include "onnxq/runtime.h"
#include "onnxq/samples.h"
#include "onnxq/verification.h"

namespace onnxq {

enum class Effort { plain };

constexpr auto choices(Effort /*tag*/) {
  return std::to_array<Choice<Effort>>({{"plain", Effort::plain}});
}

struct QuantizeOptions {
  SampleInput calibration;
  SampleInput eval;
  SampleOptions samples;
  std::vector<std::filesystem::path> stats;
  Effort effort = Effort::plain;
  std::optional<Method> method;
  double percentile = 99.999;
  std::vector<std::string> keep_fp32;
  std::filesystem::path save_float;
  bool no_verify = false;
  std::filesystem::path json_report;
  RuntimeOptions runtime;
};

void declare_options(QuantizeOptions& options, auto&& declare) {
  declare(options.calibration, Option{"calibration", "DATA", "Samples to calibrate on", 'c'});
  declare(options.eval,
          Option{"eval", "DATA", "Other samples, to verify on (default: the calibration samples)"});
  declare(options.stats,
          Option{"stats", "FILE,...", "Take the ranges from what `onnxq calibrate` saved"});
  declare(options.effort, Option{"effort", "LEVEL", "How hard to work for accuracy"});
  declare(options.method,
          Option{"method", "NAME", "How to choose activation ranges (default: minmax)"});
  declare(options.percentile,
          Option{"percentile", "P", "The percentage of values that --method percentile keeps"});
  declare(options.keep_fp32,
          Option{"keep-fp32", "SUBSTR,...",
                 "Leave in float the nodes with one of these in their name; repeatable"});
  declare(options.save_float,
          Option{"save-float", "FILE", "Also write the float model as it was prepared"});
  declare(options.no_verify, Option{"no-verify", "", "Do not run and measure the result"});
  declare(options.json_report, Option{"json-report", "FILE", "Also write the report as JSON"});
  declare_options(options.samples, declare);
  declare_options(options.runtime, declare);
}

/// What became of one Conv, ConvTranspose, Gemm or MatMul.
struct LayerReport {
  std::string name;  ///< In the user's model.
  std::string op;
  bool integer = false;
  int weight_bits = 32;
  std::string reason;  ///< Why it runs in float.
};

struct QuantizeReport {
  std::filesystem::path input;
  uint64_t input_bytes = 0;
  std::filesystem::path output;
  uint64_t output_bytes = 0;
  int opset = 0;
  int64_t ir_version = 0;
  Effort effort = Effort::plain;
  Method method = Method::minmax;
  size_t calibration_samples = 0;
  std::vector<LayerReport> layers;
  std::optional<Verification> verification;
  bool only_loaded = false;                             ///< There were no samples to verify on.
  std::vector<std::pair<std::string, double>> seconds;  ///< By stage, in order.
  std::vector<std::string> warnings;
};

/// Calibrates, quantizes and verifies `model`, and writes it to `output`. If this throws, no file
/// has been written or changed.
QuantizeReport quantize(const std::filesystem::path& model, const std::filesystem::path& output,
                        const QuantizeOptions& options, const Monitor& monitor = {});

std::string to_text(const QuantizeReport& report);
std::string to_json(const QuantizeReport& report);

}  // namespace onnxq

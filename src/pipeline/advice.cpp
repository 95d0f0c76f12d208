#include "pipeline/advice.h"

#include <algorithm>

#include "core/text.h"

namespace onnxq {

std::vector<std::string> advise(const QuantizeReport& report, const SchemeOptions& options) {
  std::vector<std::string> advice;
  const auto planned =
      static_cast<size_t>(std::ranges::count(report.layers, true, &LayerReport::integer));
  const bool is_weights_only = report.form == "weights-only";
  if (report.stripped_pairs > 0U) {
    advice.push_back(fmt::format(
        "--strip-inner-qdq removed {}, so ONNX Runtime runs the operators around them in float",
        count_of(*report.stripped_pairs, "Q/DQ pair")));
  } else if (is_weights_only && report.pruned_initializers == 0) {
    advice.emplace_back("the model has no weight that could be quantized");
  } else if (planned == 0 && !is_weights_only) {
    advice.emplace_back(
        "no Conv, Gemm or MatMul was quantized to run in integers, so expect no gain in speed");
  }
  for (const Violation& violation : report.violations) {
    advice.push_back(fmt::format("for --target {}, {}: {}", choice_name(report.target),
                                 violation.rule, quote_list(violation.names)));
  }
  if (!report.verification) return advice;
  const Verification& checked = *report.verification;

  // Below these, tasks tend to lose accuracy that their users notice.
  constexpr double kLowSqnr = 20;
  constexpr double kLowAgreement = 0.95;
  const std::optional<double> sqnr = worst_sqnr_db(checked.outputs);
  const std::optional<double> agreement = worst_top1_agreement(checked.outputs);
  if (sqnr.value_or(kLowSqnr) < kLowSqnr) {
    advice.push_back(fmt::format(
        "the result is far off the float model ({:.1f} dB{}); check it on your task, "
        "and try {}--min-sqnr {} to return layers to float, or `onnxq debug` to see "
        "where it is lost",
        *sqnr,
        agreement && *agreement < kLowAgreement
            ? fmt::format(", top-1 agreement {:.1f}%", 100 * *agreement)
            : "",
        report.effort == Effort::plain && report.calibration_samples > 0 ? "--effort standard, "
                                                                         : "",
        kLowSqnr));
  }
  if (checked.kernels && checked.kernels->integer < planned && report.violations.empty()) {
    advice.push_back(
        fmt::format("ONNX Runtime {} made integer kernels of only {} of the {} layers planned for "
                    "them; `onnxq inspect` says why, or try a newer one with --runtime",
                    printable(checked.runtime_version), checked.kernels->integer, planned));
  }
  constexpr double kTimingNoise = 0.03;
  const double speedup = checked.speed ? checked.speed->speedup : 1;
  if (speedup >= 1 - kTimingNoise) return advice;
  if (is_weights_only && options.dequantize_weights) {
    advice.push_back(fmt::format(
        "the result is slower than the float model here ({:.2f}x), since its weights are restored "
        "on every run; drop --dequantize-weights",
        speedup));
  } else if (planned > 0) {
    advice.push_back(fmt::format(
        "the result is slower than the float model here ({:.2f}x): in thin layers, conversions "
        "cost more than integers save; try {}, or `onnxq inspect` to see where the time goes",
        speedup, options.dynamic ? "--weights-only" : "--tune"));
  }
  return advice;
}

}  // namespace onnxq

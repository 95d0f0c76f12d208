#include "pipeline/advice.h"

#include "core/text.h"

namespace onnxq {

std::vector<std::string> advise(const QuantizeReport& report) {
  std::vector<std::string> advice;
  const auto planned =
      static_cast<size_t>(std::ranges::count(report.layers, true, &LayerReport::integer));
  if (planned == 0) {
    advice.emplace_back(
        "no Conv, Gemm or MatMul was quantized to run in integers, so expect no gain in speed");
  }
  if (!report.verification) return advice;
  const Verification& checked = *report.verification;

  // Below these, tasks tend to lose accuracy that their users notice.
  constexpr double kLowSqnr = 20;
  constexpr double kLowAgreement = 0.95;
  const std::optional<double> sqnr = worst_sqnr_db(checked.outputs);
  const std::optional<double> agreement = worst_top1_agreement(checked.outputs);
  if (sqnr.value_or(kLowSqnr) < kLowSqnr) {
    advice.push_back(
        fmt::format("the result is far off the float model ({:.1f} dB{}); check it on your task, "
                    "and try {}--min-sqnr {} to return layers to float, or `onnxq debug` to see "
                    "where it is lost",
                    *sqnr,
                    agreement && *agreement < kLowAgreement
                        ? fmt::format(", top-1 agreement {:.1f}%", 100 * *agreement)
                        : "",
                    report.effort == Effort::plain ? "--effort standard, " : "", kLowSqnr));
  }
  if (checked.kernels && checked.kernels->integer < planned) {
    advice.push_back(
        fmt::format("ONNX Runtime {} made integer kernels of only {} of the {} layers planned for "
                    "them; try a newer one with --runtime",
                    printable(checked.runtime_version), checked.kernels->integer, planned));
  }
  constexpr double kTimingNoise = 0.03;
  if (planned > 0 && checked.speed.speedup < 1 - kTimingNoise) {
    advice.push_back(fmt::format(
        "the result is slower than the float model here ({:.2f}x): in thin layers, conversions "
        "cost more than integers save; try --tune, or `onnxq inspect` to see where the time goes",
        checked.speed.speedup));
  }
  return advice;
}

}  // namespace onnxq

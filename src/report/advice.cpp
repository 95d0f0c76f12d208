#include "report/advice.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "report/verdict.h"
#include "task/task.h"

namespace onnxq {

std::string suggest_budget(const std::vector<OutputError>& outputs,
                           const std::optional<TaskScore>& task) {
  if (task && task->is_decisive &&
      task_row(task->name).is_worse(task->score, task_row(task->name).close)) {
    const bool is_language = task->name == TaskName::language_model;
    // A quarter of the divergence is within reach of a few layers, as 6 dB is below.
    if (is_language) return fmt::format("--max-kl {:.2g}", task->score / 4);
    return fmt::format("--min-score {}", task_row(task->name).close);
  }
  const std::optional<double> sqnr = worst_sqnr_db(outputs);
  if (!sqnr) return "--min-agreement 0.98";
  return fmt::format("--min-sqnr {}", std::max(20.0, std::round(*sqnr) + 6));
}

std::vector<std::string> advise(const QuantizeReport& report, const SchemeOptions& options) {
  std::vector<std::string> advice;
  const auto planned =
      static_cast<size_t>(std::ranges::count(report.layers, true, &LayerReport::integer));
  const bool is_weights_only = report.form == "weights-only" || report.form == "float16";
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

  if (const Verdict verdict = verdict_of(checked); verdict.level == "poor") {
    advice.push_back(fmt::format(
        "the result is far off the float model ({}); {}try {}{} to give layers more precision, or "
        "`onnxq debug` to see where it is lost",
        verdict.evidence, checked.task ? "" : "check it with --task, and ",
        report.effort == Effort::plain && report.calibration_samples > 0 ? "--effort standard, "
                                                                         : "",
        suggest_budget(checked.outputs, checked.task)));
  }
  if (checked.placement && checked.placement->partitions == 0) {
    advice.push_back(fmt::format(
        "{} took no node, so the CPU ran the whole model; `onnxq inspect --target` may say why",
        printable(checked.placement->provider)));
  }
  if (!checked.unchecked_layers.empty()) {
    advice.push_back(
        fmt::format("on these samples nothing that was compared depends on {}, so they are "
                    "quantized unchecked; give samples that reach them",
                    quote_list(checked.unchecked_layers)));
  }
  if (checked.kernels && checked.kernels->integer < planned && report.violations.empty()) {
    advice.push_back(
        fmt::format("ONNX Runtime {} made integer kernels of only {} of the {} layers planned for "
                    "them; `onnxq inspect` says why, or try a newer one with --runtime",
                    printable(checked.runtime_version), checked.kernels->integer, planned));
  }
  constexpr double kTimingNoise = 0.03;
  // A decoder spends most of its time on single tokens.
  const std::optional<Speed>& speed =
      checked.decoding_speed ? checked.decoding_speed : checked.speed;
  const double speedup = speed ? speed->speedup : 1;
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

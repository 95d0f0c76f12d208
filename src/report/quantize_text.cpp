#include <map>

#include "core/text.h"
#include "onnxq/quantize.h"
#include "report/text.h"
#include "report/verdict.h"

namespace onnxq {
namespace {

std::string float_layer_lines(const std::vector<LayerReport>& layers) {
  std::map<std::string, std::vector<std::string>> names_by_reason;
  for (const LayerReport& layer : layers) {
    if (!layer.integer && !layer.reason.empty())
      names_by_reason[layer.reason].push_back(layer.name);
  }
  std::string text;
  for (const auto& [reason, names] : names_by_reason) {
    text += labelled(text.empty() ? "in float" : "",
                     fmt::format("{}: {}", quote_list(names, 6), reason));
  }
  return text;
}

std::string float_constant_line(const std::vector<FloatConstant>& constants) {
  if (constants.empty()) return "";
  std::vector<std::string> names;
  uint64_t bytes = 0;
  for (const FloatConstant& constant : constants) {
    names.push_back(constant.name);
    bytes += constant.bytes;
  }
  return labelled("unshrunk", fmt::format("{} of float constants: {}", format_bytes(bytes),
                                          quote_list(names, 6)));
}

std::string form_lines(const QuantizeReport& report) {
  std::map<int, size_t> by_bits;
  for (const LayerReport& layer : report.layers) ++by_bits[layer.weight_bits];
  std::string form = fmt::format("{} for {}", report.form, choice_name(report.target));
  for (const auto& [bits, count] : by_bits) {
    if (bits < 32) form += fmt::format(", {} in {} bits", count_of(count, "layer"), bits);
  }
  const auto wide = std::ranges::count_if(report.layers, [](const LayerReport& layer) {
    return layer.integer && layer.activation_bits == 16;
  });
  if (wide > 0) form += fmt::format(", {} on 16-bit activations", wide);
  if (report.float_type == FloatType::float16 && report.form != "float16")
    form += ", the rest in float16";
  std::string removed = count_of(report.pruned_initializers, "initializer") + " pruned";
  if (report.stripped_pairs)
    removed += fmt::format(", {} stripped", count_of(*report.stripped_pairs, "inner Q/DQ pair"));
  std::string text = labelled("form", form + "; " + removed);
  return report.form_reason.empty() ? text : text + labelled("why", report.form_reason);
}

std::string step_lines(const QuantizeReport& report) {
  if (report.steps.empty()) return "";
  const std::string judged_on = report.held_out_samples == 0
                                    ? "the same samples, too few to hold any out"
                                    : count_of(report.held_out_samples, "held-out sample");
  std::string text =
      labelled("finalists", "mean SQNR (of logits, for probabilities) on " + judged_on);
  for (const StepReport& step : report.steps) {
    text += labelled("", fmt::format("  {:5.1f} dB  {}{}", step.sqnr_db, step.name,
                                     step.kept ? "" : " (dropped)"));
  }
  return text;
}

std::string alternative_lines(const std::vector<Alternative>& alternatives) {
  std::string text;
  for (const Alternative& other : alternatives) {
    std::string figures;
    if (other.sqnr_db) figures += fmt::format(", about {:.0f} dB", *other.sqnr_db);
    if (other.speedup) figures += fmt::format(", about {:.2f}x float", *other.speedup);
    if (other.extra_bytes != 0)
      figures += fmt::format(", {} {}", format_bytes(std::abs(other.extra_bytes)),
                             other.extra_bytes > 0 ? "larger" : "smaller");
    text += labelled(text.empty() ? "or" : "",
                     fmt::format("`{}`: {}{}", other.flags, other.name, figures));
  }
  return text;
}

std::string quality_line(const QuantizeReport& report) {
  if (report.is_unrunnable) return labelled("quality", "unknown: the model cannot run here");
  if (report.only_loaded)
    return labelled("quality", "unknown: only checked to load; give --eval DATA to measure it");
  if (!report.verification) return labelled("quality", "unknown (--no-verify)");
  const Verdict verdict = verdict_of(*report.verification);
  return labelled("quality", fmt::format("{}: {}", verdict.judgement, verdict.evidence));
}

std::string label_lines(const QuantizeReport& report) {
  if (!report.verification) return "";
  const std::map<std::string_view, std::string_view> names{
      {"top1_accuracy", "top-1 accuracy"},
      {"map50_95", "mAP50-95"},
      {"hmean", "H-mean"},
      {"character_error_rate", "character error"},
      {"word_error_rate", "word error"}};
  std::string text;
  for (const LabelScore& score : as_reported(*report.verification).label_scores) {
    const double change = score.quantized_score - score.float_score;
    const char* finding = std::abs(change) <= 2 * score.uncertainty ? "within chance"
                          : score.drop() > 0                        ? "worse"
                                                                    : "better";
    text += labelled(
        text.empty() ? "labels" : "",
        fmt::format("{} {:.4f} -> {:.4f} on {}: {:+.4f} ± {:.4f}, {}", names.at(score.metric),
                    score.float_score, score.quantized_score, count_of(score.samples, "sample"),
                    change, score.uncertainty, finding));
  }
  return text;
}

std::string speed_line(const QuantizeReport& report) {
  if (!report.verification) return labelled("speed", "not measured");
  const std::optional<Speed>& speed = report.verification->speed;
  if (!speed) {
    return labelled(
        "speed",
        report.verification->simulated
            ? fmt::format("not measured: {} was simulated on this machine",
                          choice_name(report.target))
        : report.verification->placement &&
                is_one_of(report.verification->placement->provider, {"qnn", "webgpu"})
            ? "not measured: the provider is an emulator on this machine"
        : report.verification->rewrites_unchecked
            ? "not measured: the float model does not run here as it was given"
            : "not measured: the float model is too large to load whole, and cannot be cut");
  }
  const auto line = [](std::string_view label, const Speed& times, std::string_view work) {
    return labelled(label, fmt::format("{:.2f}x float ({} -> {} {}on one thread)", times.speedup,
                                       format_milliseconds(times.float_ms),
                                       format_milliseconds(times.quantized_ms), work));
  };
  const std::optional<Speed>& decoding = report.verification->decoding_speed;
  if (!decoding) return line("speed", *speed, "");
  const std::optional<size_t> tokens = report.verification->prefill_tokens;
  return (tokens ? line("prefill", *speed, fmt::format("for {} ", count_of(*tokens, "token")))
                 : "") +
         line("decoding", *decoding,
              fmt::format("a token after {}, ", report.verification->decoding_context.value_or(0)));
}

std::string verification_lines(const Verification& checked) {
  const char* kind = checked.on_eval_samples       ? "--eval sample"
                     : checked.on_held_out_samples ? "held-out calibration sample"
                                                   : "calibration sample";
  const bool has_compared = verdict_of(checked.outputs, checked.task, 0).level != "unknown";
  const bool is_fair = checked.on_eval_samples || checked.on_held_out_samples;
  std::string text =
      labelled(has_compared ? "verified" : "ran",
               fmt::format("on {} in ONNX Runtime {}{}", count_of(checked.samples, kind),
                           printable(checked.runtime_version),
                           is_fair ? "" : "; unseen samples are a fairer test"));
  if (!checked.task) {
    text += labelled(
        "task", "not scored; --task NAME judges the model as a detector, a recognizer or the like");
  } else {
    const std::string& source = checked.task->inferred_from;
    text += labelled("task", fmt::format("{}{}", choice_name(checked.task->name),
                                         source.empty() ? "" : ", inferred from " + source));
  }
  return text + output_lines(checked.outputs, checked.task ? 0 : 3) +
         coverage_lines(checked.choices, checked.unchecked_layers);
}

std::string whole_run_lines(const std::optional<WholeRun>& run) {
  if (!run) return "";
  std::string text = "\nAll models together\n";
  text += labelled("outputs",
                   fmt::format("the same for {} of {}; {} of {} changed", run->same_outputs,
                               count_of(run->samples, run->on_eval_samples ? "--eval sample"
                                                                           : "calibration sample"),
                               run->changed_tokens, count_of(run->tokens, "token")));
  if (!run->speed) return text;
  return text + labelled("speed",
                         fmt::format("{:.2f}x float ({} -> {} a sample on one thread)",
                                     run->speed->speedup, format_milliseconds(run->speed->float_ms),
                                     format_milliseconds(run->speed->quantized_ms)));
}

}  // namespace

std::string to_text(const QuantizeReport& report) {
  std::string text = fmt::format("Wrote {}\n", printable(report.output.string()));
  text += quality_line(report) + label_lines(report) + speed_line(report);
  text += labelled("size", fmt::format("{} -> {} ({:.2f}x)", format_bytes(report.input_bytes),
                                       format_bytes(report.output_bytes),
                                       static_cast<double>(report.output_bytes) /
                                           static_cast<double>(report.input_bytes)));
  text += "\n" + form_lines(report);
  const auto& [oldest, reason] = report.oldest_runtime;
  text += labelled("loads in", fmt::format("ONNX Runtime {} or later{}", printable(oldest),
                                           reason.empty() ? "" : ", for " + reason));
  if (const std::optional<WebImport>& web = report.web_import) {
    text +=
        labelled("import", web->reason.empty() ? R"("onnxruntime-web" or "onnxruntime-web/webgpu")"
                                               : fmt::format(R"("{}"; the default import lacks {})",
                                                             web->module, web->reason));
  }
  const bool is_calibrated = report.form == "qdq" || report.form == "qlinear";
  if (is_calibrated)
    text +=
        labelled("calibrated", fmt::format("on {}, method {}, effort {}",
                                           count_of(report.calibration_samples, "sample"),
                                           choice_name(report.method), choice_name(report.effort)));
  text += step_lines(report) + alternative_lines(report.alternatives);
  const std::optional<Verification>& checked = report.verification;
  if (checked && checked->kernels && (is_calibrated || report.form == "dynamic")) {
    text += labelled("kernels", fmt::format("{} of {} weighted operators ran in integers",
                                            checked->kernels->integer, checked->kernels->weighted));
  }
  if (checked && checked->placement) {
    const auto& [provider, partitions, cpu_nodes] = *checked->placement;
    text += labelled(
        "provider",
        fmt::format("{} ran {}; {}", printable(provider), count_of(partitions, "partition"),
                    cpu_nodes.empty() ? "no node fell back to the CPU"
                                      : "the CPU ran " + quote_list(cpu_nodes, 6)));
  }
  text += float_layer_lines(report.layers);
  text += float_constant_line(report.float_constants);
  return checked ? text + verification_lines(*checked) + whole_run_lines(report.whole_run) : text;
}

}  // namespace onnxq

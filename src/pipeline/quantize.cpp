#include "onnxq/quantize.h"

#include <ranges>

#include "analyze/contract.h"
#include "bundle/genai_model.h"
#include "choose/menus.h"
#include "core/text.h"
#include "emit/emit.h"
#include "emit/finish.h"
#include "emit/pad_channel_maps.h"
#include "measure/blame.h"
#include "measure/verify.h"
#include "pipeline/comparison.h"
#include "prepare/prepare.h"
#include "replay/decisions.h"
#include "replay/retry.h"
#include "report/advice.h"
#include "report/describe.h"
#include "request/float_type.h"
#include "request/fusion.h"
#include "request/request.h"
#include "request/scheme.h"
#include "request/unrunnable.h"
#include "runtime/state.h"

namespace onnxq {
namespace {

Model rewrite(const Job& job, const QuantizeOptions& options, Request& request) {
  const Scheme& scheme = request.constraints.scheme;
  Model prepared = fuse_if_wanted(job, options, request, prepare(request.original, job.runtime));
  prepared = with_needed_rewrites(scheme, std::move(prepared));
  use_float16(request.constraints,
              choose_half_tensors(job, options.scheme.float_type, scheme, request.original,
                                  prepared, request.samples ? request.samples : request.eval));
  return prepared;
}

/// Saved statistics spare a plain run its samples, and a budget can do with those of `--eval`.
Samples samples_to_choose_on(const Request& request) {
  const Constraints& constraints = request.constraints;
  if (constraints.budget.is_set() || constraints.tunes)
    return request.samples ? request.samples : request.eval;
  const bool needs_samples =
      request.effort != Effort::plain || (constraints.scheme.is_calibrated() && !request.saved);
  return needs_samples ? request.samples : nullptr;
}

/// `model` is the result's float model, or that with the outputs that a bundle asks for.
Model emit_result(const QuantizeOptions& options, const Request& request,
                  const Quantization& result, const Model& model) {
  Model quantized = emit(model, result.plan);
  if (result.options.scheme.target.mixes_widths()) pad_channel_maps(quantized);
  quantized.run = record_run(options, request.effort, result, request.samples.get());
  const std::optional<Replay>& replay = request.overrides.replay;
  if (replay && replay->flags) quantized.run.flags = *replay->flags;
  return finish(std::move(quantized), request.effort);
}

/// What is written. Errors are measured on `quantized`, which has the logits of every token.
Model emit_to_ship(const QuantizeOptions& options, const Request& request,
                   const Quantization& result, const Model& quantized) {
  if (options.bundle != Bundle::genai) return quantized;
  Model shipped = emit_result(options, request, result, with_last_logits(result.model()));
  trim_ports(shipped);
  check_contract(interface_of(shipped), shipped);
  return shipped;
}

void write_result(const Job& job, QuantizeFiles& files, const QuantizeOptions& options,
                  const Request& request, const Quantization& result, Model quantized,
                  QuantizeReport& report) {
  close_window_caches(quantized, request.window_caches);
  report.output_bytes = files.write_output(job.runtime.monitor, quantized);
  require_size(request.constraints.budget, report.output_bytes, "with the other limits met");
  const Variant& variant = *result.variant;
  if (!options.save_float.empty())
    files.write_float_model(finish(variant.exact ? variant.exact() : variant.model, Effort::plain));
  if (!files.overrides) return;
  Overrides decisions = overrides_of(result, request.effort, request.overrides);
  decisions.replay->is_fused = request.is_fused;
  decisions.replay->flags = quantized.run.flags;
  files.overrides->write(format_overrides(decisions));
}

void verify_result(const Job& job, const QuantizeOptions& options, const Request& request,
                   const Model& prepared, const Quantization& result, const Model& quantized,
                   const Model& shipped, QuantizeReport& report) {
  const Runtime& runtime = job.runtime;
  if (!request.samples && !request.eval) {
    const bool is_large = report.input_bytes > kMostInlineBytes;
    const Session loads(deployed(runtime), quantized,
                        {is_large ? Optimization::none : Optimization::all});
    report.only_loaded = true;
    return;
  }
  const Model measured =
      has_twin(result.plan)
          ? finish(emit_to_measure(runtime, result.model(), result.plan), Effort::plain)
          : quantized;
  // More of the samples that it was fitted to would say no more. A stream needs all its steps.
  constexpr size_t kMostReused = 32;
  const Samples checked = request.eval                     ? request.eval
                          : !options.samples.state.empty() ? request.samples
                          : result.held_out ? result.held_out
                                            : spread_of(request.samples, kMostReused);
  const Samples drifting =
      record_state(runtime, measured, checked, parse_state_links(options.samples.state, measured));
  const auto is_quantized = [](Form form) { return form != Form::floating; };
  Verification& verification = report.verification.emplace(
      verify(runtime, {request.original, prepared, measured, checked, request.task,
                       nodes_in_forms(result.model(), result.plan, is_quantized),
                       drifting == checked ? nullptr : drifting,
                       options.bundle == Bundle::genai ? &shipped : nullptr}));
  if (request.score_on_labels)
    verification.label_scores = request.score_on_labels(deployed(runtime), measured);
  verification.on_eval_samples = request.eval != nullptr;
  verification.on_held_out_samples =
      !request.eval && (!samples_to_choose_on(request) || checked == result.held_out);
  verification.chose_the_model = request.eval ? result.eval_chose : result.held_out_chose;
  if (!verification.task && options.task.value_or(TaskName::none) != TaskName::none)
    job.warn(
        "the samples gave --task nothing to score, so the verdict goes by SQNR; give samples on "
        "which the float model finds something");
}

QuantizeReport run_quantization(Job& job, QuantizeFiles& files, const QuantizeOptions& options) {
  Request request = load_request(job, files, options);
  const Samples samples = samples_to_choose_on(request);
  const std::vector<std::string> initializers(std::from_range,
                                              std::views::keys(request.original.constants));
  QuantizeReport report{.input = files.model_path,
                        .input_bytes = request.original.stored_bytes,
                        .output = files.output_path,
                        .effort = request.effort,
                        .calibration_samples = request.saved ? request.saved->samples
                                               : samples     ? samples->size()
                                                             : 0};
  job.finish_stage("load");

  const Model prepared = rewrite(job, options, request);
  // Frees the weights that folding replaced, unless a model will be compared with the original.
  const bool may_equalize =
      request.effort != Effort::plain && shares_one_range(request.constraints.scheme.form);
  if (options.no_verify && !files.html && !has_choice(request.constraints) && !may_equalize)
    request.original.constants.clear();
  job.finish_stage("prepare");

  const Subject subject{prepared,
                        request.original,
                        samples,
                        request.eval,
                        saved_statistics(job, request, prepared),
                        request.task};
  const Quantization result = choose(job, subject, request.constraints, policy_for(request.effort));
  warn_of_idle_overrides(job, request.overrides, result.model(), result.plan);

  const Model quantized = emit_result(options, request, result, result.model());
  check_contract(interface_of(request.original), quantized);
  const Model shipped = emit_to_ship(options, request, result, quantized);
  describe_result(job.runtime, result, quantized, report);
  report.pruned_initializers = static_cast<size_t>(std::ranges::count_if(
      initializers, [&](const std::string& name) { return !quantized.constant(name); }));
  job.finish_stage("emit");

  write_result(job, files, options, request, result, shipped, report);
  job.finish_stage("save");

  try {
    if (!options.no_verify)
      verify_result(job, options, request, prepared, result, quantized, shipped, report);
  } catch (const RuntimeFailure& failure) {
    std::vector<std::string> broken;
    broken.reserve(report.violations.size());
    for (const Violation& each : report.violations)
      broken.push_back(each.rule + ": " + quote_list(each.names));
    blame_provider(job.runtime, quantized, failure, broken);
    throw;
  }
  if (report.verification) job.finish_stage("verify");

  for (const std::string& message : advise(report, options.scheme)) job.warn(message);
  report.seconds = job.seconds;
  report.warnings = job.warnings;
  if (files.json) files.json->write(to_json(report));
  if (files.html) {
    const Samples shown = request.eval ? request.eval : request.samples;
    files.html->write(quantization_page(job, request.original, quantized, *shown, options, report));
  }
  files.commit();
  return report;
}

}  // namespace

QuantizeReport quantize_staged(const std::filesystem::path& model,
                               const std::filesystem::path& output,
                               const std::filesystem::path& staged, const QuantizeOptions& options,
                               const Monitor& monitor) {
  validate(options);
  QuantizeOptions resolved = options;
  QuantizeFiles files(model, output, resolved, staged);
  Job job(options.runtime, monitor);
  return even_if_unrunnable(job, resolved, [&] {
    return checking_blame(job.runtime, {files.model_path},
                          [&] { return run_quantization(job, files, resolved); });
  });
}

}  // namespace onnxq

#include "onnxq/quantize.h"

#include <cmath>
#include <ranges>

#include "analyze/model_form.h"
#include "analyze/target_rules.h"
#include "analyze/verify.h"
#include "calibrate/calibrate.h"
#include "calibrate/shards.h"
#include "core/text.h"
#include "data/folder.h"
#include "emit/emit.h"
#include "graph/io.h"
#include "graph/provenance.h"
#include "graph/schema.h"
#include "pipeline/advice.h"
#include "pipeline/comparison.h"
#include "pipeline/decisions.h"
#include "pipeline/inputs.h"
#include "pipeline/paddle.h"
#include "pipeline/scheme.h"
#include "plan/qdq_nodes.h"
#include "prepare/prepare.h"
#include "prepare/rewrites.h"
#include "refine/holdout.h"
#include "refine/refine.h"
#include "runtime/state.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// Protobuf holds no more than this.
constexpr uint64_t kLargeModelBytes = 2'000'000'000;

bool searches(const QuantizeOptions& options) {
  return options.min_sqnr || options.min_agreement || options.metric || options.tune;
}

void validate(const fs::path& model, const fs::path& output, const QuantizeOptions& options) {
  check_percentile(options.percentile);
  if (options.min_sqnr && !std::isfinite(*options.min_sqnr))
    fail_usage("--min-sqnr must be a finite number of dB");
  if (options.min_agreement && !(*options.min_agreement >= 0 && *options.min_agreement <= 1)) {
    fail_usage("--min-agreement is {}; it must be a fraction from 0 to 1, such as 0.99",
               *options.min_agreement);
  }
  if (!(options.max_drop >= 0))
    fail_usage("max_drop is {}; it must be 0 or more", options.max_drop);
  const SchemeOptions& scheme = options.scheme;
  if (options.tune && (scheme.weights_only || scheme.dynamic))
    fail_usage("--tune chooses among calibrated layers; drop it, or --weights-only and --dynamic");
  if (!options.html_report.empty() && scheme.dynamic)
    fail_usage("--html-report shows Q/DQ pairs, which a --dynamic model lacks; drop one");
  const bool eval_serves = is_given(options.eval) && (scheme.weights_only || scheme.dynamic);
  if ((searches(options) && !eval_serves) ||
      (!options.html_report.empty() && !is_given(options.eval)))
    require_samples(options.calibration);
  for (const fs::path& stats : options.stats)
    require_distinct({{"--stats", stats}, {"--output", output}});
  require_distinct({{"--overrides", scheme.overrides}, {"--output", output}});
  require_distinct({{"the model", model},
                    {"--output", output},
                    {"--save-float", options.save_float},
                    {"--save-overrides", options.save_overrides},
                    {"--json-report", options.json_report},
                    {"--html-report", options.html_report}});
}

/// Opened before the long work, and named only once all are whole.
struct Files {
  PendingModel output;
  std::optional<PendingModel> float_model;
  std::optional<PendingFile> overrides;
  std::optional<PendingFile> json;
  std::optional<PendingFile> html;

  Files(const fs::path& path, const QuantizeOptions& options) : output(path) {
    if (!options.save_float.empty()) float_model.emplace(options.save_float);
    if (!options.save_overrides.empty()) overrides.emplace(options.save_overrides);
    if (!options.json_report.empty()) json.emplace(options.json_report);
    if (!options.html_report.empty()) html.emplace(options.html_report);
  }

  void commit() {
    for (void (PendingFile::*step)() : {&PendingFile::finish, &PendingFile::commit}) {
      for (std::optional<PendingFile>* file : {&overrides, &json, &html}) {
        if (*file) (**file.*step)();
      }
    }
    if (float_model) float_model->commit();
    output.commit();
  }
};

/// Their tensors' names say it all, and in a small model names are a good share of the file.
Model without_pair_names(Model model) {
  for_each_node(model.graph, [](Node& node) {
    if (node.sources.empty() && (is_quantize(node) || is_dequantize(node))) node.name.clear();
  });
  return model;
}

/// Makes a model ready to ship.
Model finish(Model model) {
  infer_types(model);
  minimize_versions(model, kWorkingOpset);
  write_provenance(model);
  return model;
}

Effort choose_effort(const Job& job, const QuantizeOptions& options, const Overrides& overrides,
                     const Scheme& scheme, bool has_samples) {
  const Effort wanted = overrides.replay ? overrides.replay->effort : options.effort;
  // Without activations, only the rounding of 4 bits has anything to gain from samples.
  if (scheme.mode != Mode::calibrated) {
    if (bit_width(scheme.weight_type) != 4) return Effort::plain;
    if (!has_samples)
      job.note("4-bit weights lose far less if they are rounded with samples; give -c DATA");
    return has_samples ? wanted : Effort::plain;
  }
  if (has_samples || wanted == Effort::plain) return wanted;
  if (overrides.replay) {
    fail_usage(
        "the overrides replay --effort {}, which needs that run's samples; give them with -c",
        choice_name(wanted));
  }
  job.warn(
      fmt::format("--effort {} needs samples besides {}, so plain was used; give them with -c DATA",
                  choice_name(wanted), options.stats.empty() ? "--overrides" : "--stats"));
  return Effort::plain;
}

Budget make_budget(const fs::path& model, const QuantizeOptions& options) {
  Budget budget{options.min_sqnr, options.min_agreement};
  if (!options.metric) return budget;
  const double baseline = options.metric(model);
  if (!std::isfinite(baseline)) fail("the metric gave {} for the float model", baseline);
  budget.min_metric = baseline - options.max_drop;
  budget.metric = [&options](const Draft& draft) {
    const TemporaryPath folder = TemporaryPath::folder();
    const fs::path path = folder.path() / "candidate.onnx";
    PendingModel file(path);
    file.write(finish(emit(draft.model, draft.plan)));
    file.commit();
    return options.metric(path);
  };
  return budget;
}

/// One pass over the samples, or none if the statistics were saved or are not needed.
Refined plan_plainly(Job& job, const Model& prepared, const SampleSource* samples,
                     RefineOptions choices) {
  const RangeRule rule = range_rule(choices, choices.method.value_or(Method::minmax));
  Statistics statistics = std::move(choices.saved);
  if (samples && choices.scheme.mode == Mode::calibrated) {
    const Calibrator calibrator(job.runtime, prepared,
                                tensors_to_observe(prepared, choices.scheme));
    job.finish_stage("session");
    statistics = calibrator.run(*samples, rule.needs_histograms());
  }
  const Calibration calibration = choose_ranges(std::move(statistics), rule, job.runtime.threads);
  job.finish_stage("calibrate");
  PlanOptions plan{choices.scheme};
  add_float_nodes(plan, prepared, choices);
  Refined result{make_draft(prepared, calibration, plan), prepared, rule.method};
  job.finish_stage("plan");
  return result;
}

void describe_result(const Model& quantized, const Scheme& scheme,
                     const std::vector<std::string>& initializers, QuantizeReport& report) {
  report.opset = quantized.opset();
  report.ir_version = quantized.ir_version;
  report.target = scheme.target.name;
  report.form = scheme.mode == Mode::calibrated ? choice_name(scheme.layout.format)
                : scheme.mode == Mode::dynamic  ? choice_name(ModelForm::dynamic)
                                                : choice_name(ModelForm::weights_only);
  report.pruned_initializers = static_cast<size_t>(std::ranges::count_if(
      initializers, [&](const std::string& name) { return !quantized.constant(name); }));
  report.violations = check_target(quantized, scheme.target);
}

}  // namespace

QuantizeReport quantize(const fs::path& model, const fs::path& output,
                        const QuantizeOptions& options, const Monitor& monitor) {
  if (is_folder(model)) return quantize_paddle_folder(model, output, options, monitor);
  validate(model, output, options);
  Job job(options.runtime, monitor);
  const Runtime& runtime = job.runtime;
  const Overrides overrides =
      options.scheme.overrides.empty() ? Overrides() : load_overrides(options.scheme.overrides);
  const bool has_data = is_given(options.calibration) || !options.stats.empty();
  RefineOptions choices{.method = options.method,
                        .percentile = options.percentile,
                        .float_nodes = overrides.nodes,
                        .unscaled = {std::from_range, unscaled_tensors(overrides)},
                        .tune = options.tune};
  if (overrides.replay) choices.replayed_steps = overrides.replay->steps;
  if (!has_data) choices.saved = statistics_of(overrides);
  Scheme& scheme = choices.scheme =
      resolve_scheme(job, options.scheme, overrides, has_data || !choices.saved.empty());
  job.runtime.integers = integers_for(scheme.target, runtime);
  if (options.tune && runtime.integers != Integers::native) {
    fail_usage("--tune times this machine, which is not --target {}; run it there, or drop it",
               choice_name(scheme.target.name));
  }
  std::optional<Model> original = load_model(model);
  forget_provenance(*original);
  select_nodes(job, options.scheme, *original, scheme);
  // A mistake in the samples, or a place that cannot be written, shows before the long work.
  std::optional<SavedStatistics> saved;
  if (!options.stats.empty() && scheme.mode == Mode::calibrated)
    saved = merge_shards(options.stats, model_fingerprint(model, *original), runtime.monitor);
  const Samples samples =
      open_model_samples(options.calibration, options.samples, *original, runtime);
  const Samples eval = is_given(options.eval)
                           ? open_model_samples(options.eval, options.samples, *original, runtime)
                           : samples;
  Files files(output, options);
  choices.effort = choose_effort(job, options, overrides, scheme, samples != nullptr);
  choices.budget = make_budget(model, options);
  const bool refines = choices.effort != Effort::plain || searches(options);
  const bool calibrates = samples && (refines || scheme.mode == Mode::calibrated);
  QuantizeReport report{.input = model,
                        .input_bytes = original->stored_bytes,
                        .output = output,
                        .effort = choices.effort,
                        .calibration_samples = saved        ? saved->samples
                                               : calibrates ? samples->size()
                                                            : 0};
  const std::vector<std::string> initializers(std::from_range,
                                              std::views::keys(original->constants));
  job.finish_stage("load");

  Model prepared = prepare(*original, runtime);
  if (scheme.coverage == Coverage::everything) prepared = prepare_for_every_operator(prepared);
  if (options.no_verify && !options.tune && !files.html) original.reset();
  if (saved) {
    choices.saved =
        key_by_name(*saved, prepared, tensors_to_observe(prepared, scheme), runtime.monitor);
  }
  if (!has_data && !choices.saved.empty()) hand_statistics_down(prepared, choices.saved);
  job.finish_stage("prepare");

  Refined result;
  if (refines) {
    result = refine(runtime, original ? *original : prepared, prepared, samples ? samples : eval,
                    is_given(options.eval) ? eval : nullptr, choices);
    job.finish_stage("refine");
  } else {
    result = plan_plainly(job, prepared, saved ? nullptr : samples.get(), choices);
  }
  const Draft& draft = result.draft;
  warn_of_idle_overrides(job, overrides, draft);
  report.method = result.method;
  report.held_out_samples = result.held_out;
  report.steps = std::move(result.steps);
  report.layers = report_layers(draft);
  if (scheme.strip_inner_pairs) report.stripped_pairs = draft.plan.stripped_pairs;

  Model quantized = finish(emit(draft.model, draft.plan));
  // The plain effort keeps to ONNX Runtime's names throughout.
  if (report.effort != Effort::plain) quantized = without_pair_names(std::move(quantized));
  describe_result(quantized, scheme, initializers, report);
  job.finish_stage("emit");

  // Inside the file, a large model's weights would be copied twice on their way there.
  const bool is_large = report.input_bytes > kLargeModelBytes;
  const uint64_t inline_limit = options.external_data || is_large ? 0 : kLargeModelBytes;
  report.output_bytes = files.output.write(quantized, inline_limit);
  if (files.float_model) files.float_model->write(finish(result.float_model), inline_limit);
  if (files.overrides)
    files.overrides->write(format_overrides(overrides_of(draft, report, scheme, overrides)));
  job.finish_stage("save");

  const bool has_twin = scheme.layout.format == Format::qlinear;
  if (!options.no_verify && !eval) {
    const Session loads(runtime, quantized, {is_large ? Optimization::none : Optimization::all});
    report.only_loaded = true;
  } else if (!options.no_verify) {
    const Model measured = has_twin ? finish(emit_to_measure(runtime, draft)) : quantized;
    // More of the samples that it was fitted to would say no more. A stream needs all its steps.
    constexpr size_t kMostReused = 32;
    const bool uses_all = is_given(options.eval) || !options.samples.state.empty();
    const Samples checked = uses_all ? eval : spread_of(eval, kMostReused);
    const Samples drifting = record_state(runtime, measured, checked,
                                          parse_state_links(options.samples.state, measured));
    report.verification = verify(runtime, *original, prepared, measured, *checked, *drifting);
    report.verification->on_eval_samples = is_given(options.eval);
    job.finish_stage("verify");
  }
  for (const std::string& message : advise(report, options.scheme)) job.warn(message);
  report.seconds = job.seconds;
  report.warnings = job.warnings;

  if (files.json) files.json->write(to_json(report));
  if (files.html) {
    const Model paired = has_twin ? finish(emit_qdq(draft.model, draft.plan)) : quantized;
    files.html->write(
        quantization_page(job, *original, paired, *eval, options.calibration, report));
  }
  files.commit();
  return report;
}

}  // namespace onnxq

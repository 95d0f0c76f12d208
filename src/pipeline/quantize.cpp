#include "onnxq/quantize.h"

#include <cmath>
#include <ranges>

#include "analyze/contract.h"
#include "analyze/model_form.h"
#include "analyze/oldest_runtime.h"
#include "analyze/target_rules.h"
#include "bundle/quantize_files.h"
#include "calibrate/calibrate.h"
#include "calibrate/shards.h"
#include "core/text.h"
#include "emit/emit.h"
#include "feed/model_samples.h"
#include "graph/io.h"
#include "graph/provenance.h"
#include "graph/schema.h"
#include "measure/verify.h"
#include "pipeline/advice.h"
#include "pipeline/blame.h"
#include "pipeline/comparison.h"
#include "pipeline/decisions.h"
#include "pipeline/float_type.h"
#include "pipeline/input_shapes.h"
#include "pipeline/method_options.h"
#include "pipeline/retry.h"
#include "pipeline/scheme.h"
#include "pipeline/unrunnable.h"
#include "pipeline/whole_form.h"
#include "plan/qdq_nodes.h"
#include "prepare/prepare.h"
#include "prepare/rewrites.h"
#include "runtime/state.h"
#include "search/holdout.h"
#include "search/refine.h"
#include "search/variants.h"
#include "task/infer.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

bool searches(const QuantizeOptions& options) {
  return options.min_sqnr || options.min_agreement || options.min_score || options.max_kl ||
         options.metric || options.tune || options.max_size;
}

void validate(const QuantizeOptions& options) {
  check_percentile(options.percentile);
  if (options.min_sqnr && !std::isfinite(*options.min_sqnr))
    fail_usage("--min-sqnr must be a finite number of dB");
  if (options.min_agreement && !(*options.min_agreement >= 0 && *options.min_agreement <= 1)) {
    fail_usage("--min-agreement is {}; it must be a fraction from 0 to 1, such as 0.99",
               *options.min_agreement);
  }
  for (const auto& [flag, value] :
       {std::pair{"min-score", options.min_score}, {"max-kl", options.max_kl}}) {
    if (value && !(*value >= 0 && std::isfinite(*value)))
      fail_usage("--{} is {}; it must be a finite number, 0 or more", flag, *value);
  }
  if (options.max_size && !(*options.max_size > 0 && *options.max_size < 1e9))
    fail_usage("--max-size is {}; it must be a number of megabytes above 0", *options.max_size);
  if (!(options.max_drop >= 0))
    fail_usage("max_drop is {}; it must be 0 or more", options.max_drop);
  const SchemeOptions& scheme = options.scheme;
  if (options.tune && (scheme.weights_only || scheme.dynamic))
    fail_usage("--tune chooses among calibrated layers; drop it, or --weights-only and --dynamic");
  const bool eval_serves = is_given(options.eval) && (scheme.weights_only || scheme.dynamic);
  if ((searches(options) && !eval_serves) ||
      (!options.html_report.empty() && !is_given(options.eval)))
    require_samples(options.calibration);
}

void note_idle_options(const Job& job, const QuantizeOptions& options, const Scheme& scheme) {
  const auto note_if = [&](bool is_idle, std::string_view flags, std::string_view reason) {
    if (is_idle) job.note(fmt::format("{} has no effect {}", flags, reason));
  };
  const bool has_samples = is_given(options.calibration);
  const bool has_ranges = scheme.is_calibrated();
  const bool chooses_ranges = has_ranges && (has_samples || !options.stats.empty());
  constexpr std::string_view kNoRanges = "where no activation is calibrated";
  note_if(!chooses_ranges && options.percentile != kDefaultPercentile, "--percentile", kNoRanges);
  note_if(!chooses_ranges && options.method, "--method", kNoRanges);
  note_if(!has_ranges && !options.stats.empty(), "--stats", kNoRanges);
  note_if(is_given(options.eval) && options.no_verify && !searches(options) &&
              options.html_report.empty(),
          "--eval", "with --no-verify");
  note_if(options.task && options.no_verify && !has_samples, "--task", "with --no-verify");
  if (has_samples || is_given(options.eval)) return;
  note_if(options.task && !options.no_verify, "--task", "without samples");
  const SampleOptions& reading = options.samples;
  ImageOptions images = reading.images;
  images.paddle_config.clear();  // A PaddleOCR folder sets it unasked.
  note_if(images != ImageOptions(), "image preprocessing", "without samples");
  note_if(reading.max_samples.has_value(), "--max-samples", "without samples");
  note_if(reading.skip_bad, "--skip-bad", "without samples");
  note_if(!reading.state.empty(), "--state", "without samples");
}

void mention_doubts(const Job& job, const Model& model) {
  if (model.opset() > newest_known_opset()) {
    job.warn(
        fmt::format("the model has opset {}, and onnxq knows the operators of {} at most; rely on "
                    "the result only once it is verified",
                    model.opset(), newest_known_opset()));
  }
  if (model.demoted_inputs > 0) {
    job.note(fmt::format(
        "the model lists its weights as inputs, as old exporters do; {} became constants",
        count_of(model.demoted_inputs, "such input")));
  }
}

/// Drops the names of generated Q/DQ nodes, which are a good share of a small file.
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

/// With room for what only the end of the run adds: its flags, and the places of external weights.
uint64_t size_when_written(const Draft& draft, Effort effort) {
  Model model = finish(emit(draft.model, draft.plan));
  if (effort != Effort::plain) model = without_pair_names(std::move(model));
  const DetachedModel detached = serialize_detached(model);
  constexpr uint64_t kRoom = 512;
  uint64_t bytes = detached.proto.size() + kRoom;
  for (const auto& [name, tensor] : detached.constants) bytes += tensor.bytes().size();
  return bytes;
}

Effort wanted_effort(const QuantizeOptions& options, const Overrides& overrides) {
  return overrides.replay ? overrides.replay->effort : options.effort;
}

Effort choose_effort(const Job& job, const QuantizeOptions& options, const Overrides& overrides,
                     const Scheme& scheme, bool has_samples) {
  const Effort wanted = wanted_effort(options, overrides);
  if (!scheme.is_calibrated()) {
    const bool is_fine_already =
        bit_width(scheme.weight_type) > 8 || scheme.form == Form::floating ||
        (scheme.form == Form::blocks8 && scheme.target.form != Form::blocks8 && !options.max_size &&
         !overrides.replay);
    if (is_fine_already) return Effort::plain;  // Fitting has nothing to gain.
    if (!has_samples && bit_width(scheme.weight_type) == 4)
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

Budget make_budget(const fs::path& model, const QuantizeOptions& options, const Task& task) {
  if (options.min_score && task.name == TaskName::none)
    fail_usage("--min-score needs a task, and the model does not tell its own; give --task NAME");
  if (options.max_kl && task.name != TaskName::language_model)
    fail_usage("--max-kl is for language models; give --task language-model, or use --min-score");
  if (options.min_score > 1 && task.name != TaskName::audio)
    fail_usage("--min-score is {}; for this task it must be a fraction from 0 to 1",
               *options.min_score);
  Budget budget{options.min_sqnr, options.min_agreement, options.min_score, options.max_kl};
  if (options.max_size) {
    budget.max_bytes = static_cast<uint64_t>(*options.max_size * 1e6);
    budget.size_of = [&options](const Draft& draft) {
      return size_when_written(draft, options.effort);
    };
  }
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
  if (samples && choices.scheme.is_calibrated()) {
    const Calibrator calibrator(job.runtime, prepared,
                                tensors_to_observe(prepared, choices.scheme));
    job.finish_stage("session");
    statistics = calibrator.run(*samples, rule.needs_histograms());
  }
  const Calibration calibration = choose_ranges(std::move(statistics), rule, job.runtime.threads);
  job.finish_stage("calibrate");
  const PlanOptions plan{choices.scheme, {}, overridden_forms(prepared, choices)};
  Refined result{make_draft(prepared, calibration, plan), prepared, rule.method, choices.scheme};
  job.finish_stage("plan");
  return result;
}

void describe_result(const Model& quantized, const Scheme& scheme,
                     const std::vector<std::string>& initializers, QuantizeReport& report) {
  report.opset = quantized.opset();
  report.ir_version = quantized.ir_version;
  report.target = scheme.target.name;
  report.form = scheme.is_calibrated()          ? choice_name(scheme.layout.format)
                : scheme.form == Form::floating ? choice_name(FloatType::float16)
                : scheme.form == Form::dynamic  ? choice_name(ModelForm::dynamic)
                                                : choice_name(ModelForm::weights_only);
  report.pruned_initializers = static_cast<size_t>(std::ranges::count_if(
      initializers, [&](const std::string& name) { return !quantized.constant(name); }));
  report.float_type = scheme.layout.half_tensors ? FloatType::float16 : FloatType::float32;
  if (scheme.form != Form::floating) report.float_constants = report_float_constants(quantized);
  report.violations = check_target(quantized, scheme.target);
}

QuantizeReport run_quantization(Job& job, QuantizeFiles& files, const QuantizeOptions& options) {
  const fs::path& model = files.model_path;
  const Runtime& runtime = job.runtime;
  const Overrides overrides =
      options.scheme.overrides.empty() ? Overrides() : load_overrides(options.scheme.overrides);
  const bool has_data = is_given(options.calibration) || !options.stats.empty();
  RefineOptions choices{.method = choose_method(job, options.method, options.percentile),
                        .percentile = options.percentile,
                        .overridden_nodes = overrides.nodes,
                        .unscaled = {std::from_range, unscaled_tensors(overrides)},
                        .replay = overrides.replay,
                        .tune = options.tune};
  if (!has_data) choices.saved = statistics_of(overrides);
  Scheme& scheme = choices.scheme =
      resolve_scheme(job, options.scheme, overrides,
                     has_data || !choices.saved.empty() || replays_calibration(overrides),
                     options.prefer == Preference::integers || searches(options));
  choices.prefers_integers = asks_for_integers(options);
  note_idle_options(job, options, scheme);
  job.runtime.integers = integers_for(scheme.target, runtime);
  if (options.tune && runtime.integers != Integers::native) {
    fail_usage("--tune times this machine, which is not --target {}; run it there, or drop it",
               choice_name(scheme.target.name));
  }
  std::optional<Model> original = files.load_model();
  forget_provenance(*original);
  widen_bfloat16_layers(job, *original);
  fix_named_shapes(options.scheme.input_shape, *original);
  mention_doubts(job, *original);
  select_nodes(job, options.scheme, *original, scheme);
  const std::string form_reason = choose_whole_form(options, overrides, *original, runtime, scheme);
  // A mistake in the samples, or a place that cannot be written, shows before the long work.
  std::optional<SavedStatistics> saved;
  if (!options.stats.empty() && scheme.is_calibrated())
    saved = merge_shards(options.stats, model_fingerprint(model, *original), runtime.monitor);
  const Samples samples =
      open_model_samples(options.calibration, options.samples, *original, runtime);
  const Samples eval = is_given(options.eval)
                           ? open_model_samples(options.eval, options.samples, *original, runtime)
                           : samples;
  if (scheme.target.static_graph)
    fix_shapes_as_seen(job, {samples, eval == samples ? nullptr : eval}, *original);
  const Graph interface = interface_of(*original);
  files.open();
  choices.effort = choose_effort(job, options, overrides, scheme, samples != nullptr);
  choices.task = choose_task(options.task, *original, model, options.samples.images);
  choices.budget = make_budget(model, options, choices.task);
  QuantizeReport report{
      .input = model, .input_bytes = original->stored_bytes, .output = files.output_path};
  const std::vector<std::string> initializers(std::from_range,
                                              std::views::keys(original->constants));
  job.finish_stage("load");

  Model prepared = prepare(*original, runtime);
  if (scheme.coverage == Coverage::everything) prepared = prepare_for_every_operator(prepared);
  scheme.layout.half_tensors = choose_half_tensors(job, options.scheme.float_type, scheme,
                                                   *original, prepared, samples ? samples : eval);
  if (options.no_verify && !options.tune && !files.html) original.reset();
  if (saved) {
    choices.saved =
        key_by_name(*saved, prepared, tensors_to_observe(prepared, scheme), runtime.monitor);
  }
  if (!has_data && !choices.saved.empty()) hand_statistics_down(prepared, choices.saved);
  if (const Effort wanted = wanted_effort(options, overrides); samples && wanted != Effort::plain) {
    if (std::optional<Model> centred = centre_for_blocks(runtime, prepared, samples, choices)) {
      prepared = std::move(*centred);
      choices.effort = wanted;  // The result now depends on the samples, so some are held out.
    }
  }
  job.finish_stage("prepare");

  const bool refines = choices.effort != Effort::plain || searches(options);
  const bool calibrates = samples && (refines || scheme.is_calibrated());
  report.effort = choices.effort;
  report.calibration_samples = saved ? saved->samples : calibrates ? samples->size() : 0;
  Refined result;
  if (refines) {
    // x86 has only slow kernels for int8 activations, and their simulation ranks candidates as
    // well.
    Runtime searching = runtime;
    if (runtime.integers == Integers::signed_kernels) searching.integers = Integers::simulated;
    result = refine(searching, original ? *original : prepared, prepared, samples ? samples : eval,
                    is_given(options.eval) ? eval : nullptr, choices);
    job.finish_stage("refine");
  } else {
    result = plan_plainly(job, prepared, saved ? nullptr : samples.get(), choices);
  }
  const Draft& draft = result.draft;
  scheme = result.scheme;
  if (result.form_reason.empty()) result.form_reason = form_reason;
  report.form_reason = result.form_reason;
  warn_of_idle_overrides(job, overrides, draft);
  report.method = result.method;
  report.held_out_samples = result.held_out ? result.held_out->size() : 0;
  report.steps = std::move(result.steps);
  report.layers = report_layers(draft);
  if (scheme.strip_inner_pairs) report.stripped_pairs = draft.plan.stripped_pairs;

  Model quantized = emit(draft.model, draft.plan);
  quantized.run = record_run(options, scheme, report, samples.get());
  if (overrides.replay && overrides.replay->flags) quantized.run.flags = *overrides.replay->flags;
  quantized = finish(std::move(quantized));
  // The plain effort keeps to ONNX Runtime's names throughout.
  if (report.effort != Effort::plain) quantized = without_pair_names(std::move(quantized));
  check_contract(interface, quantized);
  describe_result(quantized, scheme, initializers, report);
  report.oldest_runtime = oldest_runtime(quantized, runtime.version);
  job.finish_stage("emit");

  report.output_bytes = files.write_output(job.runtime.monitor, quantized);
  require_size(choices.budget, report.output_bytes, "with the other limits met");
  if (!options.save_float.empty()) files.write_float_model(finish(result.float_model));
  if (files.overrides) {
    Overrides decisions = overrides_of(result, report.effort, overrides);
    decisions.replay->flags = quantized.run.flags;
    files.overrides->write(format_overrides(decisions));
  }
  job.finish_stage("save");

  const bool has_twin = scheme.layout.format == Format::qlinear;
  if (!options.no_verify && !eval) {
    const bool is_large = report.input_bytes > kMostInlineBytes;
    const Session loads(deployed(runtime), quantized,
                        {is_large ? Optimization::none : Optimization::all});
    report.only_loaded = true;
  } else if (!options.no_verify) {
    const Model measured = has_twin ? finish(emit_to_measure(runtime, draft)) : quantized;
    // More of the samples that it was fitted to would say no more. A stream needs all its steps.
    constexpr size_t kMostReused = 32;
    const bool uses_all = is_given(options.eval) || !options.samples.state.empty();
    const Samples checked = uses_all          ? eval
                            : result.held_out ? result.held_out
                                              : spread_of(eval, kMostReused);
    const Samples drifting = record_state(runtime, measured, checked,
                                          parse_state_links(options.samples.state, measured));
    report.verification =
        verify(runtime, {*original, prepared, measured, checked, choices.task,
                         quantized_nodes(draft), drifting == checked ? nullptr : drifting});
    report.verification->on_held_out_samples =
        !is_given(options.eval) && (!calibrates || checked == result.held_out);
    report.verification->on_eval_samples = is_given(options.eval);
    job.finish_stage("verify");
  }
  if (report.verification && !report.verification->task &&
      options.task.value_or(TaskName::none) != TaskName::none)
    job.warn(
        "the samples gave --task nothing to score, so the verdict goes by SQNR; give samples on "
        "which the float model finds something");
  for (const std::string& message : advise(report, options.scheme)) job.warn(message);
  report.seconds = job.seconds;
  report.warnings = job.warnings;

  if (files.json) files.json->write(to_json(report));
  if (files.html) {
    files.html->write(quantization_page(job, *original, quantized, *eval, options, report));
  }
  files.commit();
  return report;
}

}  // namespace

QuantizeReport quantize_staged(const fs::path& model, const fs::path& output,
                               const fs::path& staged, const QuantizeOptions& options,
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

#include "onnxq/quantize.h"

#include <cmath>

#include "analyze/verify.h"
#include "calibrate/calibrate.h"
#include "calibrate/shards.h"
#include "core/text.h"
#include "data/folder.h"
#include "emit/qdq.h"
#include "graph/index.h"
#include "graph/io.h"
#include "graph/layer.h"
#include "graph/provenance.h"
#include "graph/schema.h"
#include "pipeline/advice.h"
#include "pipeline/comparison.h"
#include "pipeline/inputs.h"
#include "pipeline/job.h"
#include "pipeline/paddle.h"
#include "plan/qdq_nodes.h"
#include "prepare/prepare.h"
#include "refine/refine.h"
#include "runtime/state.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

bool searches(const QuantizeOptions& options) {
  return options.min_sqnr || options.min_agreement || options.tune;
}

void validate(const fs::path& model, const fs::path& output, const QuantizeOptions& options) {
  if (options.stats.empty()) require_samples(options.calibration);
  check_percentile(options.percentile);
  if (options.min_sqnr && !std::isfinite(*options.min_sqnr))
    fail_usage("--min-sqnr must be a finite number of dB");
  if (options.min_agreement && !(*options.min_agreement >= 0 && *options.min_agreement <= 1)) {
    fail_usage("--min-agreement is {}; it must be a fraction from 0 to 1, such as 0.99",
               *options.min_agreement);
  }
  if (searches(options) || (!options.html_report.empty() && !is_given(options.eval)))
    require_samples(options.calibration);
  for (const fs::path& stats : options.stats)
    require_distinct({{"--stats", stats}, {"--output", output}});
  require_distinct({{"the model", model},
                    {"--output", output},
                    {"--save-float", options.save_float},
                    {"--json-report", options.json_report},
                    {"--html-report", options.html_report}});
}

/// Drops the empty patterns, which would match everything, and warns of those that match nothing.
std::vector<std::string> usable_patterns(const Job& job, const Model& model,
                                         std::vector<std::string> patterns) {
  std::erase(patterns, "");
  for (const std::string& pattern : patterns) {
    bool found = false;
    for_each_node(model.graph, [&](const Node& node) { found = found || matches(node, pattern); });
    if (!found)
      job.warn(fmt::format(
          "--keep-fp32 {} matches no node; it must be part of a node's name, in the same case",
          quote(pattern)));
  }
  return patterns;
}

std::vector<LayerReport> report_layers(const Model& prepared, const Plan& plan) {
  std::vector<LayerReport> layers;
  const Index index(prepared.graph);
  for (const Node* node : index.nodes()) {
    if (!is_weighted(*node)) continue;
    const NodePlan& decision = plan.nodes.at(node->name);
    const auto is_dequantized = [&](size_t slot) {
      const Node* source = index.producer(node->input(slot));
      return source && is_dequantize(*source);
    };
    const bool integer =
        decision.execution == Execution::integer || (is_dequantized(0) && is_dequantized(1));
    const bool stored_as_codes = integer || !decision.constants.empty() || is_dequantized(1);
    layers.push_back(
        {user_name(*node), node->op, integer, stored_as_codes ? 8 : 32, decision.reason});
  }
  return layers;
}

/// One pass over the samples, or none if the statistics were saved.
Refined plan_plainly(Job& job, const Model& prepared, const SampleSource* samples,
                     RefineOptions choices) {
  const RangeRule rule{choices.method.value_or(Method::minmax), choices.percentile};
  Statistics statistics = std::move(choices.saved);
  if (samples) {
    const Calibrator calibrator(job.runtime, prepared, tensors_to_observe(prepared));
    job.finish_stage("session");
    statistics = calibrator.run(*samples, rule.needs_histograms());
  }
  const Calibration calibration = choose_ranges(std::move(statistics), rule, job.runtime.threads);
  job.finish_stage("calibrate");
  Refined result{make_draft(prepared, calibration, {.keep_fp32 = choices.keep_fp32}), prepared,
                 rule.method};
  job.finish_stage("plan");
  return result;
}

/// Makes a model ready to ship.
Model finish(Model model) {
  // Their tensors' names say it all, and in a small model names are a good share of the file.
  for_each_node(model.graph, [](Node& node) {
    if (node.sources.empty() && (is_quantize(node) || is_dequantize(node))) node.name.clear();
  });
  infer_types(model);
  minimize_versions(model, kWorkingOpset);
  write_provenance(model);
  return model;
}

}  // namespace

QuantizeReport quantize(const fs::path& model, const fs::path& output,
                        const QuantizeOptions& options, const Monitor& monitor) {
  if (is_folder(model)) return quantize_paddle_folder(model, output, options, monitor);
  validate(model, output, options);
  Job job(options.runtime, monitor);
  const Runtime& runtime = job.runtime;
  std::optional<Model> original = load_model(model);
  forget_provenance(*original);
  // A mistake in the samples, or a place that cannot be written, shows before the long work.
  std::optional<SavedStatistics> saved;
  if (!options.stats.empty()) {
    saved = merge_shards(options.stats, model_fingerprint(model, *original), runtime.monitor);
  }
  // With saved statistics, there may be none.
  const Samples samples =
      open_model_samples(options.calibration, options.samples, *original, runtime);
  const Samples eval = is_given(options.eval)
                           ? open_model_samples(options.eval, options.samples, *original, runtime)
                           : samples;
  PendingModel output_file(output);
  std::optional<PendingModel> float_file;
  std::optional<PendingFile> json_file;
  std::optional<PendingFile> html_file;
  if (!options.save_float.empty()) float_file.emplace(options.save_float);
  if (!options.json_report.empty()) json_file.emplace(options.json_report);
  if (!options.html_report.empty()) html_file.emplace(options.html_report);
  RefineOptions choices{.effort = samples ? options.effort : Effort::plain,
                        .method = options.method,
                        .percentile = options.percentile,
                        .keep_fp32 = usable_patterns(job, *original, options.keep_fp32),
                        .budget = {options.min_sqnr, options.min_agreement},
                        .tune = options.tune};
  if (choices.effort != options.effort)
    job.warn(fmt::format(
        "--effort {} needs samples besides --stats, so plain was used; give them with -c DATA",
        choice_name(options.effort)));
  QuantizeReport report{.input = model,
                        .input_bytes = original->stored_bytes,
                        .output = output,
                        .effort = choices.effort,
                        .calibration_samples = saved ? saved->samples : samples->size()};
  job.finish_stage("load");

  const Model prepared = prepare(*original, runtime);
  if (options.no_verify && !options.tune && !html_file) original.reset();
  if (saved)
    choices.saved = key_by_name(*saved, prepared, tensors_to_observe(prepared), runtime.monitor);
  job.finish_stage("prepare");

  Refined result;
  if (choices.effort == Effort::plain && !searches(options)) {
    result = plan_plainly(job, prepared, saved ? nullptr : samples.get(), std::move(choices));
  } else {
    result = refine(runtime, original ? *original : prepared, prepared, samples,
                    is_given(options.eval) ? eval : nullptr, choices);
    job.finish_stage("refine");
  }
  report.method = result.method;
  report.held_out_samples = result.held_out;
  report.steps = std::move(result.steps);
  report.layers = report_layers(result.draft.model, result.draft.plan);

  const Model quantized = finish(emit_qdq(result.draft.model, result.draft.plan));
  report.opset = quantized.opset();
  report.ir_version = quantized.ir_version;
  job.finish_stage("emit");

  report.output_bytes = output_file.write(quantized);
  if (float_file) float_file->write(finish(result.float_model));
  job.finish_stage("save");

  if (!options.no_verify && !eval) {
    const Session loads(runtime, quantized);
    report.only_loaded = true;
  } else if (!options.no_verify) {
    const Samples drifting =
        record_state(runtime, quantized, eval, parse_state_links(options.samples.state, quantized));
    report.verification = verify(runtime, *original, prepared, quantized, *eval, *drifting);
    report.verification->on_eval_samples = is_given(options.eval);
    job.finish_stage("verify");
  }
  for (const std::string& message : advise(report)) job.warn(message);
  report.seconds = job.seconds;
  report.warnings = job.warnings;

  // Everything is on disk before anything takes its name.
  if (json_file) json_file->write(to_json(report));
  if (html_file) {
    html_file->write(
        quantization_page(job, *original, quantized, *eval, options.calibration, report));
    html_file->finish();
  }
  if (json_file) json_file->commit();
  if (html_file) html_file->commit();
  if (float_file) float_file->commit();
  output_file.commit();
  return report;
}

}  // namespace onnxq

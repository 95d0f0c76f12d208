#include "onnxq/quantize.h"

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
#include "pipeline/inputs.h"
#include "pipeline/job.h"
#include "pipeline/paddle.h"
#include "plan/qdq_nodes.h"
#include "prepare/prepare.h"
#include "runtime/state.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

void validate(const fs::path& model, const fs::path& output, const QuantizeOptions& options) {
  if (options.stats.empty()) require_samples(options.calibration);
  check_percentile(options.percentile);
  for (const fs::path& stats : options.stats)
    require_distinct({{"--stats", stats}, {"--output", output}});
  require_distinct({{"the model", model},
                    {"--output", output},
                    {"--save-float", options.save_float},
                    {"--json-report", options.json_report}});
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
    const bool integer = decision.execution == Execution::integer;
    const Node* weight = index.producer(node->input(1));
    const bool stored_as_codes =
        integer || !decision.constants.empty() || (weight && is_dequantize(*weight));
    layers.push_back(
        {user_name(*node), node->op, integer, stored_as_codes ? 8 : 32, decision.reason});
  }
  return layers;
}

/// Makes a model ready to ship.
Model finish(Model model) {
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
  if (!options.save_float.empty()) float_file.emplace(options.save_float);
  if (!options.json_report.empty()) json_file.emplace(options.json_report);
  const PlanOptions plan_options{.keep_fp32 = usable_patterns(job, *original, options.keep_fp32)};
  const RangeRule rule{options.method.value_or(Method::minmax), options.percentile};
  QuantizeReport report{.input = model,
                        .input_bytes = original->stored_bytes,
                        .output = output,
                        .effort = options.effort,
                        .method = rule.method,
                        .calibration_samples = saved ? saved->samples : samples->size()};
  job.finish_stage("load");

  const Model prepared = prepare(*original, runtime);
  if (options.no_verify) original.reset();
  std::vector<std::string> observed = tensors_to_observe(prepared);
  job.finish_stage("prepare");

  Statistics statistics;
  if (saved) {
    statistics = key_by_name(*saved, prepared, observed, runtime.monitor);
  } else {
    const Calibrator calibrator(runtime, prepared, std::move(observed));
    job.finish_stage("session");
    statistics = calibrator.run(*samples, rule.needs_histograms());
  }
  const Calibration calibration = choose_ranges(std::move(statistics), rule, runtime.threads);
  job.finish_stage("calibrate");

  const Plan plan = make_plan(prepared, calibration, plan_options);
  report.layers = report_layers(prepared, plan);
  job.finish_stage("plan");

  const Model quantized = finish(emit_qdq(prepared, plan));
  report.opset = quantized.opset();
  report.ir_version = quantized.ir_version;
  job.finish_stage("emit");

  report.output_bytes = output_file.write(quantized);
  if (float_file) float_file->write(finish(prepared));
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
  if (json_file) json_file->commit();
  if (float_file) float_file->commit();
  output_file.commit();
  return report;
}

}  // namespace onnxq

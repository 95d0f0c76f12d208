#include "pipeline/comparison.h"

#include <ranges>

#include "analyze/activation_error.h"
#include "analyze/diagnosis.h"
#include "analyze/inspection.h"
#include "analyze/layer_sensitivity.h"
#include "analyze/lift_to_qdq.h"
#include "core/text.h"
#include "graph/edit.h"
#include "graph/schema.h"
#include "measure/verify.h"
#include "prepare/prepare.h"
#include "prepare/rewrites.h"
#include "replay/retry.h"
#include "runtime/timing.h"
#include "task/infer.h"

namespace onnxq {
namespace {

void sort_worst_first(std::vector<TensorError>& errors) {
  std::ranges::stable_sort(errors, {}, [](const TensorError& error) {
    if (error.channel_sqnr_db) return std::min(error.channel_sqnr_db, error.sqnr_db);
    return error.sqnr_db ? error.sqnr_db : error.qdq_sqnr_db;
  });
}

/// The user's names of the nodes that read a quantized weight.
std::vector<std::string> quantized_readers(const Counterparts& models) {
  std::vector<std::string> names;
  const Index& index = models.quantized_index;
  for (const StoredConstant& constant : find_stored_constants(models.quantized, index)) {
    for (const Node* reader : models.readers(constant.restored()))
      names.push_back(models.layer_name(*reader));
  }
  return names;
}

/// The outputs of the model as it ships.
void compare_outputs_as_shipped(const Runtime& runtime, const Counterparts& models,
                                const Model& shipped, const Samples& samples, const Task& task,
                                bool is_timed, DebugReport& report) {
  const Session original(runtime, models.original);
  const Evaluator evaluator(runtime, models.original, samples, task, original);
  const Contestant contestant = evaluator.load(evaluator.runtime(), shipped);
  Evaluation evaluation = evaluator.evaluate(contestant);
  report.unchecked_layers = unchecked_among(quantized_readers(models), evaluation);
  report.outputs = std::move(evaluation.outputs);
  report.choices = std::move(evaluation.choices);
  report.task = std::move(evaluation.task);
  if (!is_timed) return;
  const std::vector<double> times =
      time_sessions(runtime, std::array{original, contestant.as_shipped()}, samples->load(0));
  report.speed = {times[0], times[1], times[0] / times[1]};
}

}  // namespace

void compare_models(const Job& job, Model original, Model shipped, const Samples& samples,
                    const Task& task, const DebugOptions& options, DebugReport& report) {
  const Runtime& runtime = job.runtime;
  report.runtime_version = runtime.version;
  infer_types(shipped);
  Model quantized = lift_to_qdq(shipped, original);
  infer_types(quantized);
  if (samples && !options.html_report.empty()) {
    report.float_profile = inspect_model(runtime, original, samples->load(0));
    report.quantized_profile = inspect_model(runtime, shipped, samples->load(0));
  }

  // Activations are compared with the float model as it is, which has every tensor that any tool
  // may have kept. Weights may have to be compared with the folded ones.
  std::optional<Model> prepared;
  if (!options.skip_weights || options.sensitivity) prepared = prepare(original, runtime);
  remove_dead_code(original);
  raise_opset(original);
  infer_types(original);
  const Counterparts models(original, quantized);

  std::vector<WeightMatch> weights;
  if (!options.skip_weights) {
    weights = compare_weights(runtime, models, *prepared, report.unmatched);
    report.weights.emplace(std::from_range, std::views::transform(weights, &WeightMatch::error));
    sort_worst_first(*report.weights);
  }
  if (!options.sensitivity) {
    prepared.reset();
    weights.clear();
  }
  if (samples) {
    const std::vector<Pair> pairs = find_pairs(models, options.op_types);
    if (pairs.empty() && !options.op_types.empty()) {
      job.warn(
          fmt::format("no Q/DQ pair is next to --op-types {}; write them as ONNX does, like Conv",
                      quote_list(options.op_types)));
    }
    report.samples = samples->size();
    // A finished run has measured this already, on more samples.
    if (report.outputs.empty())
      compare_outputs_as_shipped(runtime, models, shipped, samples, task,
                                 !options.html_report.empty(), report);
    report.activations.emplace();
    if (!pairs.empty())
      compare_activations(runtime, models, pairs, choose_criteria(original, task.name), *samples,
                          report);
    sort_worst_first(*report.activations);
    if (options.sensitivity)
      report.sensitivity = rank_layers(runtime, models, *prepared, pairs, weights, *samples);
    if (options.sensitivity &&
        std::ranges::contains(report.unmatched, kDiffersByDesign, &Unmatched::reason)) {
      job.warn(
          "sensitivity is measured with the float model's biases; the quantized model's were "
          "changed, which may make up for much of a weight's effect");
    }
  }
  diagnose(report);
  report.warnings = job.warnings;
}

std::string quantization_page(const Job& job, const Model& original, const Model& quantized,
                              const SampleSource& samples, const QuantizeOptions& given,
                              const QuantizeReport& run) {
  const DebugOptions options{.html_report = "page"};
  std::vector<Sample> first(std::min(samples.size(), *options.samples.max_samples));
  for (size_t i = 0; i < first.size(); ++i) first[i] = samples.load(i);
  DebugReport report{.float_model = run.input,
                     .float_bytes = run.input_bytes,
                     .quantized_model = run.output,
                     .quantized_bytes = run.output_bytes};
  report.steps = run.steps;
  if (const std::optional<Verification>& checked = run.verification) {
    report.outputs = checked->outputs;
    report.task = checked->task;
    report.choices = checked->choices;
    report.unchecked_layers = checked->unchecked_layers;
    report.speed = checked->speed;
  }
  const Task task = choose_task(given.task, original, run.input, given.samples.images);
  compare_models(job, original, quantized, make_samples(std::move(first)), task, options, report);
  suggest_retry(given, report);
  return to_html(report);
}

}  // namespace onnxq

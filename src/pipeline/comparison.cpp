#include "pipeline/comparison.h"

#include <ranges>

#include "analyze/activation_error.h"
#include "analyze/diagnosis.h"
#include "analyze/inspection.h"
#include "analyze/layer_sensitivity.h"
#include "core/text.h"
#include "graph/edit.h"
#include "graph/schema.h"
#include "prepare/prepare.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

void sort_worst_first(std::vector<TensorError>& errors) {
  std::ranges::stable_sort(errors, {}, [](const TensorError& error) {
    return error.sqnr_db ? error.sqnr_db : error.qdq_sqnr_db;
  });
}

}  // namespace

void compare_models(const Job& job, Model original, Model quantized, const SampleSource* samples,
                    const DebugOptions& options, DebugReport& report) {
  const Runtime& runtime = job.runtime;
  report.runtime_version = runtime.version;
  infer_types(quantized);
  if (samples && !options.html_report.empty()) {
    report.float_profile = inspect_model(runtime, original, samples->load(0));
    report.quantized_profile = inspect_model(runtime, quantized, samples->load(0));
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
    compare_activations(runtime, models, pairs, *samples, report);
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
  const auto* path = std::get_if<std::filesystem::path>(&options.calib_data_dir);
  diagnose(report, path ? path->string() : "SAMPLES");
  report.warnings = job.warnings;
}

std::string quantization_page(const Job& job, const Model& original, const Model& quantized,
                              const SampleSource& samples, const SampleInput& calibration,
                              const QuantizeReport& run) {
  const DebugOptions options{.calib_data_dir = calibration, .html_report = "page"};
  std::vector<Sample> first(std::min(samples.size(), *options.samples.max_samples));
  for (size_t i = 0; i < first.size(); ++i) first[i] = samples.load(i);
  DebugReport report{.float_model = run.input,
                     .float_bytes = run.input_bytes,
                     .quantized_model = run.output,
                     .quantized_bytes = run.output_bytes};
  compare_models(job, original, quantized, make_samples(std::move(first)).get(), options, report);
  // The page then agrees with the printed summary, which had all the samples.
  if (run.verification) report.outputs = run.verification->outputs;
  return to_html(report);
}

}  // namespace onnxq

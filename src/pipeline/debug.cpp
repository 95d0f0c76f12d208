#include "onnxq/debug.h"

#include "analyze/model_form.h"
#include "bundle/file_claims.h"
#include "bundle/model_folder.h"
#include "core/text.h"
#include "feed/model_samples.h"
#include "graph/io.h"
#include "graph/provenance.h"
#include "measure/blame.h"
#include "pipeline/comparison.h"
#include "replay/retry.h"
#include "request/unrunnable.h"
#include "task/infer.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

void validate(const DebugOptions& options) {
  if (options.skip_weights && options.skip_activations)
    fail_usage("--skip-weights and --skip-activations leave nothing to compare; drop one");
  if (options.sensitivity && options.skip_activations)
    fail_usage("--sensitivity runs the model, which --skip-activations forbids; drop one");
  if (options.samples.max_samples == 0) fail_usage("--max-samples is 0; it must be at least 1");
  if (!options.skip_activations && !is_given(options.calib_data_dir)) {
    fail_usage(
        "samples are needed to compare activations; give them with --calib-data-dir DATA, or add "
        "--skip-activations");
  }
}

void require_quantized(const Job& job, const Model& model, const fs::path& path) {
  const ModelForm form = form_of(model);
  if (form == ModelForm::floating)
    fail("{} has no Q/DQ pairs: it is a float model; give --qdq-model the quantized one",
         quote_path(path));
  if (form == ModelForm::weights_only) {
    job.warn(fmt::format(
        "{} has no Q/DQ pairs: only its weights are quantized, so no activations are compared",
        quote_path(path)));
  }
}

void require_same_ports(std::string_view kind, const std::vector<Port>& in_float,
                        const std::vector<Port>& in_quantized) {
  const auto names = [](const std::vector<Port>& ports) {
    std::vector<std::string> list;
    for (const Port& port : ports) {
      if (!port.default_value) list.push_back(port.name);
    }
    std::ranges::sort(list);
    return list;
  };
  if (names(in_float) == names(in_quantized)) return;
  fail(
      "the float model's {} are {}, but the quantized model's are {}; give --float-model the "
      "model that was quantized",
      kind, quote_list(names(in_float)), quote_list(names(in_quantized)));
}

DebugReport debug_files(const fs::path& float_model, const fs::path& qdq_model,
                        const DebugOptions& options, const Monitor& monitor) {
  validate(options);
  FileClaims claims;
  claims.add_options(options);
  for (const fs::path& file : task_files(float_model, options.samples.images))
    claims.read("the model's settings", file);
  const Job job(options.runtime, monitor);
  Model original = claims.load("--float-model", float_model);
  forget_provenance(original);
  widen_bfloat16_layers(job, original);
  Model quantized = claims.load("--qdq-model", qdq_model);
  require_quantized(job, quantized, qdq_model);
  require_same_ports("inputs", original.graph.inputs, quantized.graph.inputs);
  require_same_ports("outputs", original.graph.outputs, quantized.graph.outputs);
  const Samples samples =
      options.skip_activations
          ? nullptr
          : open_model_samples(options.calib_data_dir, options.samples, original, job.runtime);
  std::optional<PendingFile> json_file;
  std::optional<PendingFile> html_file;
  if (!options.json_report.empty()) json_file.emplace(options.json_report);
  if (!options.html_report.empty()) html_file.emplace(options.html_report);

  DebugReport report{.float_model = float_model,
                     .float_bytes = original.stored_bytes,
                     .quantized_model = qdq_model,
                     .quantized_bytes = quantized.stored_bytes};
  const Task task = choose_task(options.task, original, float_model, options.samples.images);
  checking_blame(job.runtime, {float_model, qdq_model}, [&] {
    compare_models(job, std::move(original), quantized, samples, task, options, report);
  });
  suggest_retry(quantized, options, samples.get(), report);

  std::vector<PendingFile*> files;
  if (json_file) files.emplace_back(&*json_file)->write(to_json(report));
  if (html_file) files.emplace_back(&*html_file)->write(to_html(report));
  commit_together(files);
  return report;
}

}  // namespace

DebugReport debug(const fs::path& float_model, const fs::path& qdq_model,
                  const DebugOptions& options, const Monitor& monitor) {
  DebugOptions resolved = options;
  const fs::path float_file = resolve_model(float_model, resolved.samples);
  const fs::path quantized_file = resolve_model(qdq_model, resolved.samples);
  return debug_files(float_file, quantized_file, resolved, monitor);
}

}  // namespace onnxq

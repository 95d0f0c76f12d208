#include "capture/quantize_recording.h"

#include "analyze/model_form.h"
#include "bundle/each_model.h"
#include "bundle/external_data.h"
#include "bundle/model_folder.h"
#include "bundle/quantize_files.h"
#include "bundle/replacing.h"
#include "capture/manifest.h"
#include "core/pending_folder.h"
#include "data/folder.h"
#include "feed/model_samples.h"
#include "plan/operators.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// Integers at best about halve a model's time, so under this share the program would gain 1.5% at
/// most, which a run's own noise hides.
constexpr double kLeastShareForIntegers = 0.03;

/// Whether the user left the form open, for the kind of machine that the times were taken on.
bool leaves_form_open(const QuantizeOptions& options) {
  return flags_of(options.scheme).empty() && options.prefer == Preference::automatic &&
         !options.method && !options.tune;
}

ProgramShare share_of(const CapturedModel& model, const CaptureReport& recording,
                      const QuantizeOptions& options) {
  double in_models = 1e-9;
  for (const CapturedModel& each : recording.models) in_models += each.seconds;
  ProgramShare share{.of_whole = model.seconds / std::max(recording.seconds, in_models),
                     .of_work = model.seconds / std::max(recording.working_seconds, in_models)};
  // A short recording is mostly start-up, which real use is not.
  share.is_minor = share.of_work < kLeastShareForIntegers && leaves_form_open(options);
  return share;
}

bool has_weights(const Model& model) {
  bool found = false;
  for_each_node(model.graph,
                [&](const Node& node) { found = found || holds_weights(model, node); });
  return found;
}

std::vector<CapturedModel> models_to_quantize(const CaptureReport& recording, FileClaims& claims,
                                              const Monitor& monitor) {
  std::vector<CapturedModel> models = recording.models;
  std::erase_if(models, [&](const CapturedModel& entry) {
    std::string_view reason = "its folder was removed";
    if (is_folder(recording.output / entry.name)) {
      const Model model = claims.load("the model", recording.output / entry.file);
      reason = form_of(model) != ModelForm::floating ? "it is quantized already"
               : !has_weights(model)                 ? "it has no weights"
                                                     : "";
    }
    if (!reason.empty()) note(monitor, fmt::format("left out {}: {}", quote(entry.name), reason));
    return !reason.empty();
  });
  if (models.empty()) {
    fail("{} holds no float model with weights; record the program on its float models",
         quote_path(recording.output));
  }
  return models;
}

void check_recording_options(const fs::path& folder, const fs::path& output,
                             const QuantizeOptions& options, size_t models) {
  if (is_model_name(output)) {
    fail_usage("{} is a recording, so the output must be a folder; give its path with -o",
               quote_path(folder));
  }
  const auto refuse = [&](bool is_given, std::string_view flag, std::string_view reason) {
    if (!is_given) return;
    fail_usage("{} {}; drop it, or quantize one of the models in {} by itself", flag, reason,
               quote_path(folder));
  };
  refuse(is_given(options.calibration), "--calibration", "would replace the recorded samples");
  refuse(!options.samples.state.empty(), "--state", "would replace the recorded states");
  refuse(options.bundle.has_value(), "--bundle", "is for a loader's folder, not for a recording");
  if (models == 1) return;
  refuse(!options.labels.empty(), "--labels", "is for one model");
  refuse(is_given(options.eval), "--eval", "is for one model");
  refuse_options_of_one_model(options, quote_path(folder) + " holds several");
}

}  // namespace

bool is_recording(const fs::path& folder) { return is_manifest(folder / kRecordingManifest); }

std::vector<QuantizeReport> quantize_recording(const fs::path& folder, const fs::path& output,
                                               const QuantizeOptions& options,
                                               const Monitor& monitor) {
  const CaptureReport recording = read_manifest(folder / kRecordingManifest);
  FileClaims claims;
  claims.add_options(options);
  claims.read("the recording", folder / kRecordingManifest);
  const std::vector<CapturedModel> models = models_to_quantize(recording, claims, monitor);
  check_recording_options(folder, output, options, models.size());

  CaptureReport replacements = recording;
  replacements.models = models;
  ModelNames names;
  for (CapturedModel& model : replacements.models) {
    const fs::path& name = names.emplace_back(model.name + ".onnx");
    claims.write("--output", output / name);
    claims.write("the external data of --output",
                 output / data_file_name(name, data_layout_for(folder / model.file, name, {}), 0));
    require_replaceable_model(output / name, folder / model.file);
    model.file = name;
  }
  const fs::path manifest = output / kReplacementManifest;
  claims.write("the list in --output", manifest);
  if (std::error_code ignored; fs::exists(manifest, ignored) && !is_manifest(manifest))
    fail_usage("{} is not onnxq's, and would be replaced; choose another folder",
               quote_path(manifest));

  const PendingFolder pending(output);
  for (const fs::path& name : names) pending.stage(name);
  PendingFile list(pending.stage(kReplacementManifest));
  list.write(to_json(replacements));
  std::optional<PendingFile> json;
  std::vector<QuantizeReport> reports = run_on_each(
      names, options, monitor, json,
      [&](const fs::path& name, QuantizeOptions own, const Monitor& listener) {
        const CapturedModel& model = models[std::ranges::find(names, name) - names.begin()];
        const ProgramShare share = share_of(model, recording, options);
        own.calibration = folder / model.name / kRecordedSamples;
        if (share.is_minor) own.scheme.weights_only = true;
        QuantizeReport report =
            quantize_staged(folder / model.file, output / name, pending.stage(name), own, listener);
        report.program_share = share;
        if (share.is_minor) {
          report.form_reason = fmt::format(
              "the model takes {:.1f}% of the program's work, so integers would gain it nothing",
              100 * share.of_work);
        }
        return report;
      });
  list.commit();
  const auto uninterrupted = defer_interrupts();
  pending.commit();
  if (json) json->commit();
  return reports;
}

}  // namespace onnxq

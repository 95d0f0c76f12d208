// `try`: a program on its quantized models.
#include "bundle/file_claims.h"
#include "capture/manifest.h"
#include "capture/model_names.h"
#include "capture/output_difference.h"
#include "capture/tapping.h"
#include "data/bytes.h"
#include "data/reader.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

CaptureReport read_replacements(const fs::path& folder, const TryOptions& options) {
  std::error_code ignored;
  if (!fs::exists(folder / kReplacementManifest, ignored)) {
    fail_usage("{} has no `{}`; give the folder that `onnxq quantize {} -o DIR` writes",
               quote_path(folder), kReplacementManifest,
               is_manifest(folder / kRecordingManifest) ? printable(shell_word(folder.string()))
                                                        : "RECORDING");
  }
  CaptureReport manifest = read_manifest(folder / kReplacementManifest);
  FileClaims claims;
  claims.add_options(options);
  claims.read("the list of models", folder / kReplacementManifest);
  for (const CapturedModel& model : manifest.models) claims.read("a model", folder / model.file);
  return manifest;
}

void check_input(const TryOptions& options) {
  std::error_code ignored;
  if (options.input.empty()) return;
  if (!fs::exists(options.input, ignored) || fs::is_directory(options.input, ignored))
    fail_usage("--input is {}, which is not a file", quote_path(options.input));
  if (options.compare && fs::is_fifo(options.input, ignored))
    fail_usage("--input is a pipe, and --compare must read it twice; save it to a file");
}

struct Trial {
  Ending ending;
  Tapping::Seen seen;
};

/// The ledger starts with the manifest's models, in their order. One whose file the user removed
/// stays in float.
Trial run_trial(const CaptureReport& manifest, bool swaps, const platform::Launch& launch) {
  const auto settings = std::make_unique<tap::Ledger>();
  for (const CapturedModel& model : manifest.models) {
    tap::ModelEntry& entry = settings->models[settings->model_count++];
    entry.digest = model.digest;
    const fs::path file = fs::absolute(manifest.output / model.file);
    if (std::error_code ignored; swaps && fs::exists(file, ignored))
      entry.replacement.set(file.string());
  }
  Tapping tapping(*settings);
  const Ending ending = tapping.run(launch);
  return {ending, tapping.close()};
}

ModelTime time_in(const tap::Ledger& ledger, uint64_t digest) {
  const auto entries = std::span(ledger.models).first(ledger.model_count);
  const auto found = std::ranges::find(entries, digest, &tap::ModelEntry::digest);
  return found == entries.end() ? ModelTime()
                                : ModelTime{found->runs, in_seconds(found->nanoseconds)};
}

void mention_misses(const CaptureReport& manifest, const tap::Ledger& ledger,
                    const Monitor& monitor) {
  if (std::ranges::none_of(ledger.models, &tap::ModelEntry::runs))
    return warn(monitor, "no model was tried: " + explain_no_runs(ledger));
  for (size_t i = 0; i < manifest.models.size(); ++i) {
    const tap::ModelEntry& entry = ledger.models[i];
    const std::string name = quote(manifest.models[i].name);
    if (!entry.problem.empty()) {
      warn(monitor, fmt::format("{} ran in float, since the program's ONNX Runtime could not load "
                                "its replacement: {}; quantize with --runtime set to that library",
                                name, printable(entry.problem.c_str())));
    } else if (entry.runs == 0) {
      warn(monitor, fmt::format("the program did not run {}; if its file has changed since the "
                                "recording, record and quantize again",
                                name));
    }
  }
}

std::vector<TriedModel> list_tried(const CaptureReport& manifest, const tap::Ledger& ledger,
                                   const tap::Ledger* in_float) {
  std::vector<TriedModel> models;
  for (size_t i = 0; i < ledger.model_count; ++i) {
    const tap::ModelEntry& entry = ledger.models[i];
    if (entry.runs == 0) continue;
    TriedModel model{.is_swapped = entry.swapped_sessions > 0 && entry.problem.empty(),
                     .after = time_in(ledger, entry.digest)};
    if (i < manifest.models.size()) {
      model.name = manifest.models[i].name;
      model.before = {manifest.models[i].runs, manifest.models[i].seconds};
    } else {
      model.name = name_model(entry.source.c_str(), entry.digest, manifest.models);
    }
    if (in_float) model.before = time_in(*in_float, entry.digest);
    models.push_back(std::move(model));
  }
  return models;
}

}  // namespace

TryReport try_models(const fs::path& quantized, const std::vector<std::string>& command,
                     const TryOptions& options, const Monitor& monitor) {
  const CaptureReport manifest = read_replacements(quantized, options);
  check_input(options);
  std::optional<PendingFile> json;
  if (!options.json_report.empty()) json.emplace(options.json_report);
  const TemporaryPath outputs = TemporaryPath::folder();
  const auto launch = [&](const char* name) {
    if (!options.compare) return platform::Launch{.words = command, .input = options.input};
    note(monitor, fmt::format("running the program on the {} models", name));
    return platform::Launch{
        .words = command,
        .input = options.input.empty() ? platform::null_device() : options.input,
        .output = outputs.path() / name};
  };

  // The second run finds its files in the system's cache, which must not flatter the result.
  const Trial trial = run_trial(manifest, true, launch("quantized"));
  mention_misses(manifest, *trial.seen.ledger, monitor);
  TryReport report{
      .ending = trial.ending, .seconds = trial.seen.seconds, .float_seconds = manifest.seconds};
  std::optional<Trial> in_float;
  if (options.compare && !trial.ending.was_interrupted) {
    in_float = run_trial(manifest, false, launch("float"));
    report.float_ending = in_float->ending;
    if (in_float->ending.was_interrupted) report.ending = in_float->ending;
    report.float_seconds = in_float->seen.seconds;
    report.difference = compare_texts(as_text(map_file(outputs.path() / "float").bytes),
                                      as_text(map_file(outputs.path() / "quantized").bytes));
  }
  report.models =
      list_tried(manifest, *trial.seen.ledger, in_float ? in_float->seen.ledger.get() : nullptr);
  if (json) json->write(to_json(report));
  if (json) json->commit();
  return report;
}

}  // namespace onnxq

// `capture`: from what the tap saw to a folder of models and samples.

#include "capture/manifest.h"
#include "capture/model_names.h"
#include "capture/stored_runs.h"
#include "capture/tap_files.h"
#include "capture/tapping.h"
#include "core/pending_folder.h"
#include "data/folder.h"
#include "data/reader.h"
#include "graph/io.h"
#include "task/infer.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

fs::path require_new_folder(const fs::path& folder) {
  if (std::error_code ignored;
      fs::exists(folder, ignored) && (!is_folder(folder) || !list_folder(folder).empty())) {
    fail_usage("{} exists and is not empty; give a new folder, so that two recordings do not mix",
               quote_path(folder));
  }
  return folder;
}

std::unique_ptr<tap::Ledger> recording_settings(const CaptureOptions& options,
                                                const fs::path& folder) {
  if (options.max_samples < 1 || options.max_samples > tap::kMostSamples) {
    fail_usage("--max-samples is {}; it must be from 1 to {}", options.max_samples,
               tap::kMostSamples);
  }
  if (!(options.max_disk > 0 && options.max_disk < 1e9))
    fail_usage("--max-disk is {}; it must be a number of megabytes above 0", options.max_disk);
  auto ledger = std::make_unique<tap::Ledger>();
  ledger->folder.set(fs::absolute(folder).string());
  ledger->seed = options.seed;
  ledger->most_samples = options.max_samples;
  // The program may need room on the same disk.
  std::error_code ignored;
  ledger->most_bytes = std::min<uint64_t>(static_cast<uint64_t>(options.max_disk * 1e6),
                                          fs::space(folder, ignored).available / 2);
  return ledger;
}

/// Moves the tap's copy into `folder`, with the settings that tell the model's task.
void save_model(const fs::path& copy, const fs::path& folder, CapturedModel& model) {
  const fs::path place = folder / model.name;
  fs::create_directories(folder);
  fs::rename(copy.parent_path(), place);
  model.file = fs::path(model.name) / (model.name + ".onnx");
  fs::rename(place / copy.filename(), folder / model.file);
  if (model.source.empty()) return;
  std::error_code ignored;
  for (const fs::path& file : task_files(model.source, {}))
    fs::copy_file(file, place / file.filename(), ignored);
}

/// Why the model is of no use to `quantize`, if so.
std::string find_fault(const tap::ModelEntry& entry, const fs::path& copy) {
  const auto kept = std::span(entry.kept).first(entry.kept_count);
  if (!entry.is_stored || std::ranges::none_of(kept, &tap::KeptRun::is_whole)) {
    return !entry.problem.empty() ? printable(entry.problem.c_str())
           : entry.met_disk_limit ? "none of its samples had room; raise --max-disk"
                                  : "the program ended before a sample was whole";
  }
  try {
    load_model(copy);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

void mention_gaps(const tap::Ledger& ledger, const tap::ModelEntry& entry,
                  const CapturedModel& model, const Monitor& monitor) {
  if (!entry.problem.empty()) {
    warn(monitor, fmt::format("some runs of {} were not recorded: {}", quote(model.name),
                              printable(entry.problem.c_str())));
  }
  if (entry.met_disk_limit && model.samples < std::min<uint64_t>(ledger.most_samples, entry.runs)) {
    note(monitor, fmt::format("{} has only {}, to stay within {} of disk; --max-disk sets that",
                              quote(model.name), count_of(model.samples, "sample"),
                              format_bytes(ledger.most_bytes)));
  }
  if (model.streams == 1 && model.samples > 1) {
    warn(monitor, fmt::format("all samples of {} are steps of one stream, so none can be held out "
                              "to judge it on; give the program several inputs",
                              quote(model.name)));
  }
}

/// Models that run side by side can take more time than passes.
void set_times(const Tapping::Seen& seen, CaptureReport& report) {
  const tap::Ledger& ledger = *seen.ledger;
  double in_models = 0;
  for (const tap::ModelEntry& entry : std::span(ledger.models).first(ledger.model_count))
    in_models += in_seconds(entry.nanoseconds);
  const double sampling = in_seconds(ledger.sampling_nanoseconds);
  const double working =
      in_seconds(std::max(ledger.last_run_end, ledger.first_run_start) - ledger.first_run_start);
  report.working_seconds = std::max(working - sampling, std::min(working, in_models));
  report.seconds = std::max(seen.seconds - sampling - in_seconds(ledger.storing_nanoseconds),
                            report.working_seconds);
}

}  // namespace

struct Recording::State {
  State(const fs::path& folder, const CaptureOptions& options)
      : output(require_new_folder(folder)),
        pending(output),
        staging(fs::absolute(pending.stage(kRecordingManifest)).parent_path()),
        tapping(*recording_settings(options, work.path())) {}

  fs::path output;
  PendingFolder pending;
  fs::path staging;
  TemporaryPath work = TemporaryPath::folder_in(staging.parent_path());
  Tapping tapping;
};

Recording::Recording(const fs::path& output, const CaptureOptions& options)
    : state_(std::make_shared<State>(output, options)) {}

std::map<std::string, std::string> Recording::environment() const {
  return state_->tapping.environment();
}

fs::path Recording::python_hook() const {
  return fs::absolute(state_->tapping.folder()) / kTapPythonHook;
}

Ending Recording::run(const std::vector<std::string>& command) {
  return state_->tapping.run({command});
}

CaptureReport Recording::finish(const Monitor& monitor, const std::vector<std::string>& words) {
  if (!state_) fail_usage("the recording is finished already");
  const std::shared_ptr<State> state = std::exchange(state_, nullptr);
  const Tapping::Seen seen = state->tapping.close();
  const tap::Ledger& ledger = *seen.ledger;
  CaptureReport report{.output = state->output};
  set_times(seen, report);
  const auto entries = std::span(ledger.models).first(ledger.model_count);
  if (std::ranges::none_of(entries, &tap::ModelEntry::runs)) {
    warn(monitor, "nothing was recorded: " + explain_no_runs(ledger));
    return report;
  }
  if (!ledger.problem.empty()) warn(monitor, printable(ledger.problem.c_str()));
  try {
    for (size_t number = 0; number < entries.size(); ++number) {
      const tap::ModelEntry& entry = entries[number];
      if (entry.runs == 0) continue;
      CapturedModel model{.source = entry.source.c_str(),
                          .digest = entry.digest,
                          .runs = entry.runs,
                          .seconds = in_seconds(entry.nanoseconds)};
      const fs::path copy = fs::path(tap::model_folder(ledger, number)) /
                            (model.source.empty() ? tap::kUnnamedModel : model.source.filename());
      if (model.source.empty()) model.source = find_source(copy, words);
      model.name = name_model(model.source, model.digest, report.models);
      if (const std::string fault = find_fault(entry, copy); !fault.empty()) {
        warn(monitor, fmt::format("{} was not recorded: {}", quote(model.name), fault));
        continue;
      }
      save_model(copy, state->staging, model);
      save_runs(ledger, number, state->staging / model.name / kRecordedSamples, model);
      mention_gaps(ledger, entry, model, monitor);
      report.models.push_back(std::move(model));
    }
  } catch (const fs::filesystem_error& error) {
    fail("cannot write {}: {}; make room there", quote_path(report.output), error.code().message());
  }
  if (report.models.empty()) return report;
  write_quickly(state->staging / kRecordingManifest, to_json(report));
  state->pending.commit();
  return report;
}

CaptureReport capture(const std::vector<std::string>& command, const fs::path& output,
                      const CaptureOptions& options, const Monitor& monitor) {
  Recording recording(output, options);
  const Ending ending = recording.run(command);
  CaptureReport report{.output = output};
  try {
    report = recording.finish(monitor, command);
  } catch (const Error& error) {
    warn(monitor, std::string("nothing was recorded: ") + error.what());
  }
  report.ending = ending;
  return report;
}

}  // namespace onnxq

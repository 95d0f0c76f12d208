// Recording what a program feeds its models, and running the program on their quantized versions.
// `quantize_models` takes the folder that a recording leaves. These work on Linux only.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onnxq/monitor.h"
#include "onnxq/option.h"

namespace onnxq {

struct CaptureOptions {
  size_t max_samples = 100;
  double max_disk = 2000;  ///< In megabytes.
  uint64_t seed = 0;
};

void declare_options(CaptureOptions& options, auto&& declare) {
  declare(options.max_samples,
          Option{"max-samples", "N", "Keep at most N runs of each model, drawn from all of them"});
  declare(options.max_disk,
          Option{"max-disk", "MB", "The most that the samples of all models take at any time"});
  declare(options.seed, Option{"seed", "N", "Decides which runs are kept"});
}

/// How a program ended.
struct Ending {
  int code = 0;
  int signal = 0;                ///< The one that ended it, if any.
  bool was_interrupted = false;  ///< A signal to this process asked it to stop.
};

struct CapturedModel {
  std::string name;              ///< Of its folder.
  std::filesystem::path file;    ///< Its copy, relative to the recording's folder.
  std::filesystem::path source;  ///< Where the program took it from; empty if that is unknown.
  uint64_t digest = 0;           ///< Of its bytes, by which `try_models` knows it again.
  uint64_t runs = 0;
  double seconds = 0;  ///< Summed over all threads and processes.
  size_t samples = 0;
  size_t streams = 0;  ///< That the samples come from. A run that carries no state is one.
  uint64_t sample_bytes = 0;
};

struct CaptureReport {
  std::filesystem::path output;
  Ending ending;
  double seconds = 0;                 ///< Without the time that recording took.
  double working_seconds = 0;         ///< From the first run of any model to the last.
  std::vector<CapturedModel> models;  ///< If there is none, no folder was written.
};

/// A recording of the programs that are started with its `environment`.
class Recording {
 public:
  /// `output` must be a new or empty folder.
  Recording(const std::filesystem::path& output, const CaptureOptions& options);

  /// The variables to set.
  std::map<std::string, std::string> environment() const;
  /// The module that records this process's Python sessions once its `install` is called.
  std::filesystem::path python_hook() const;
  /// Runs `command` with that environment, as `capture` does.
  Ending run(const std::vector<std::string>& command);
  /// Stops recording and writes the folder. A model that a program loaded from memory is named
  /// after the file among `words` that has its bytes.
  CaptureReport finish(const Monitor& monitor = {}, const std::vector<std::string>& words = {});

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Runs `command` on this process's standard streams and passes signals on to it. Once it has
/// started, a failure to record is only a warning.
CaptureReport capture(const std::vector<std::string>& command, const std::filesystem::path& output,
                      const CaptureOptions& options = {}, const Monitor& monitor = {});

struct TryOptions {
  bool compare = false;
  std::filesystem::path input;
  std::filesystem::path json_report;
};

void declare_options(TryOptions& options, auto&& declare) {
  declare(options.compare,
          Option{"compare", "",
                 "Run the program on the float models too, and show how its output differs"});
  declare(options.input,
          Option{"input", "FILE",
                 "The program's standard input (default: onnxq's own; with --compare, nothing)"});
  declare(options.json_report,
          output_option("json-report", "FILE", "Also write the report as JSON"));
}

struct ModelTime {
  uint64_t runs = 0;
  double seconds = 0;
};

struct TriedModel {
  std::string name;
  bool is_swapped = false;  ///< Otherwise the program ran its own file.
  ModelTime before;         ///< In float.
  ModelTime after;
};

/// Lines of the float run's output, and what the quantized run printed in their place.
struct ChangedLines {
  size_t line = 1;
  std::vector<std::string> before;
  std::vector<std::string> after;
};

/// Edit distances between two runs' standard output, beside the size of the float run's.
struct OutputDifference {
  size_t characters = 0;
  size_t changed_characters = 0;
  size_t lines = 0;
  size_t changed_lines = 0;
  bool is_lower_bound = false;  ///< So much changed that counting stopped.
  std::vector<ChangedLines> first_changes;
};

struct TryReport {
  Ending ending;
  double seconds = 0;
  /// Without `compare`, the float model's times are those of the recording.
  double float_seconds = 0;
  std::optional<Ending> float_ending;
  std::optional<OutputDifference> difference;
  std::vector<TriedModel> models;
};

/// Runs `command` as `capture` does, with the models in `quantized` in the place of those that they
/// were made from. No file of the program's is changed.
TryReport try_models(const std::filesystem::path& quantized,
                     const std::vector<std::string>& command, const TryOptions& options = {},
                     const Monitor& monitor = {});

std::string to_text(const CaptureReport& report);
/// This is the manifest of the folder.
std::string to_json(const CaptureReport& report);
std::string to_text(const TryReport& report);
std::string to_json(const TryReport& report);

}  // namespace onnxq

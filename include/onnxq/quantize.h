#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "onnxq/bundle.h"
#include "onnxq/method.h"
#include "onnxq/monitor.h"
#include "onnxq/runtime.h"
#include "onnxq/samples.h"
#include "onnxq/scheme.h"
#include "onnxq/verification.h"

namespace onnxq {

enum class Effort { plain, standard, max };

constexpr auto choices(Effort /*tag*/) {
  return std::to_array<Choice<Effort>>(
      {{"plain", Effort::plain}, {"standard", Effort::standard}, {"max", Effort::max}});
}

/// `automatic` runs a layer in integers only where the target's costs say that it pays. `integers`
/// ignores those costs. `calibrated` never settles for another form of model: it follows the costs
/// if integers make the model faster, and is otherwise like `integers`.
enum class Preference { automatic, integers, calibrated };

constexpr auto choices(Preference /*tag*/) {
  return std::to_array<Choice<Preference>>({{"auto", Preference::automatic},
                                            {"integers", Preference::integers},
                                            {"calibrated", Preference::calibrated}});
}

struct QuantizeOptions {
  SampleInput calibration;
  SampleInput eval;
  SampleOptions samples;
  std::vector<std::filesystem::path> stats;
  Effort effort = Effort::standard;
  std::optional<Method> method;
  double percentile = kDefaultPercentile;
  SchemeOptions scheme;
  std::optional<double> min_sqnr;
  std::optional<double> min_agreement;
  /// A budget on the caller's own score for a model file, where higher is better: it may fall by
  /// `max_drop` from the float model's. It is called on the job's thread.
  std::function<double(const std::filesystem::path& model)> metric;
  double max_drop = 0.01;
  bool tune = false;
  bool external_data = false;
  std::filesystem::path save_overrides;
  std::filesystem::path save_float;
  bool no_verify = false;
  std::filesystem::path json_report;
  std::filesystem::path html_report;
  RuntimeOptions runtime;
  std::optional<TaskName> task;
  std::optional<double> min_score;
  std::optional<double> max_kl;
  Preference prefer = Preference::automatic;
  std::optional<double> max_size;  ///< In megabytes.
  std::optional<Bundle> bundle;
  std::filesystem::path labels;  ///< A file, a folder, or the name of a table's column.
  std::filesystem::path label_names;
  std::optional<double> max_label_drop;
  std::filesystem::path costs;
};

void declare_options(QuantizeOptions& options, auto&& declare) {
  declare(options.calibration, Option{"calibration", "DATA", "Samples to calibrate on", 'c'});
  declare(options.eval,
          Option{"eval", "DATA",
                 "Other samples, to verify on (default: held-out calibration samples)"});
  declare(options.stats,
          Option{"stats", "FILE,...", "Take the ranges from what `onnxq calibrate` saved"});
  declare(options.effort, Option{"effort", "LEVEL", "How hard to work for accuracy"});
  declare(options.method,
          Option{"method", "NAME",
                 "How to choose activation ranges (default: the better of mse and minmax; "
                 "minmax at --effort plain)"});
  declare(
      options.percentile,
      Option{"percentile", "P", "The percentage of values to keep; implies --method percentile"});
  declare(options.task, kTaskOption);
  declare(
      options.min_score,
      Option{"min-score", "X", "Give layers more precision until the task's score is this good"});
  declare(options.max_kl,
          Option{"max-kl", "X",
                 "Give layers more precision until a language model's KL divergence is this low"});
  declare(
      options.min_sqnr,
      Option{"min-sqnr", "DB", "Give layers more precision until the worst output has this SQNR"});
  declare(options.min_agreement,
          Option{"min-agreement", "FRACTION",
                 "Give layers more precision until top-1 agreement is this high"});
  declare(options.labels,
          Option{"labels", "LABELS",
                 "The true answers to --eval, to score both models on: class folders, YOLO or COCO "
                 "boxes, a PaddleOCR label file, transcripts, or the name of a table's column"});
  declare(options.label_names,
          Option{"label-names", "FILE",
                 "The model's classes or characters in their order, one on each line (default: "
                 "from its metadata or the settings beside it)"});
  declare(options.max_label_drop,
          Option{"max-label-drop", "X",
                 "Give layers more precision until the score on --labels is at most this much "
                 "worse than the float model's"});
  declare(options.max_size,
          Option{"max-size", "MB", "Give layers 4-bit weights until the model is this small"});
  declare(options.prefer, Option{"prefer", "KIND",
                                 "Use any form that pays on the target, integers wherever "
                                 "possible, or always a calibrated model"});
  declare(options.costs,
          Option{"costs", "FILE", "Choose forms by what `onnxq costs` measured on your device"});
  declare(options.tune,
          Option{"tune", "", "Keep integers only where they are faster on this machine"});
  declare_options(options.scheme, declare);
  declare(options.external_data,
          Option{"external-data", "", "Write the weights to OUTPUT.data (the default past 2 GB)"});
  declare(options.bundle,
          Option{"bundle", "LOADER", "Write the files, names and settings that this loader reads"});
  declare(options.save_overrides, output_option("save-overrides", "FILE",
                                                "Also write the run's decisions, for --overrides"));
  declare(options.save_float,
          output_option("save-float", "FILE", "Also write the float model as it was prepared"));
  declare(options.no_verify, Option{"no-verify", "", "Do not run and measure the result"});
  declare(options.json_report,
          output_option("json-report", "FILE", "Also write the report as JSON"));
  declare(
      options.html_report,
      output_option("html-report", "FILE", "Also write a web page on each layer's error and time"));
  declare_options(options.samples, declare);
  declare_options(options.runtime, declare);
}

/// What became of one Conv, Gemm, MatMul or other operator with weights.
struct LayerReport {
  std::string name;  ///< In the user's model.
  std::string op;
  bool integer = false;
  int weight_bits = 32;
  std::string reason;        ///< Why it runs in float, unless only weights were to be quantized.
  int activation_bits = 32;  ///< Of its input.
};

/// A constant that is still float in the result, and a noticeable part of its size.
struct FloatConstant {
  std::string name;
  uint64_t bytes = 0;
};

/// One of the finalists that were run and compared. Its name lists all that was done to make it.
struct StepReport {
  std::string name;
  bool kept = false;
  /// The mean, over the held-out samples, of the worst output's SQNR, with
  /// probabilities taken as logits.
  double sqnr_db = 0;
};

/// Another model that the same run could have made. Its figures are estimates.
struct Alternative {
  std::string name;
  std::string flags;              ///< What to add to the command to get it.
  std::optional<double> sqnr_db;  ///< As in `StepReport`.
  std::optional<double> speedup;  ///< Over the float model, if the target's costs were measured.
  int64_t extra_bytes = 0;        ///< Over the result's size.
};

/// The oldest ONNX Runtime that loads a model.
struct RuntimeNeed {
  std::string version;
  std::string reason;  ///< Empty for the oldest release that onnxq knows; older ones may do too.
};

/// The module of onnxruntime-web that runs a model on WebGPU.
struct WebImport {
  std::string module;
  std::string reason;  ///< Empty for the default one, in which case either will do.
};

/// An encoder-decoder's quantized models together against its float ones, decoding greedily.
struct WholeRun {
  size_t samples = 0;
  bool on_eval_samples = false;  ///< Otherwise on calibration samples.
  size_t same_outputs = 0;       ///< The samples for which both write the same tokens.
  size_t tokens = 0;             ///< That the float models wrote.
  size_t changed_tokens = 0;     ///< The edit distance from those.
  std::optional<Speed> speed;    ///< The mean, from a sample to its last token, on one thread.
};

/// A model's part in the time of the program that `onnxq capture` saw it in.
struct ProgramShare {
  double of_whole = 0;
  double of_work = 0;  ///< Of the time from the first run of any model to the last.
  /// The share is too small for integers to pay, so only the weights were quantized.
  bool is_minor = false;
};

struct QuantizeReport {
  std::filesystem::path input;
  uint64_t input_bytes = 0;
  std::filesystem::path output;
  uint64_t output_bytes = 0;
  int opset = 0;
  int64_t ir_version = 0;
  std::string form;  ///< "qdq", "qlinear", "dynamic", "weights-only" or "float16".
  TargetName target = TargetName::ort_cpu;
  size_t pruned_initializers = 0;        ///< The input's that were replaced, or never used.
  std::optional<size_t> stripped_pairs;  ///< By `strip_inner_qdq`.
  std::vector<Violation> violations;
  Effort effort = Effort::plain;
  Method method = Method::minmax;
  size_t calibration_samples = 0;
  size_t held_out_samples = 0;  ///< Of those, the ones that judged the finalists.
  std::vector<StepReport> steps;
  std::vector<LayerReport> layers;
  std::optional<Verification> verification;
  bool only_loaded = false;                             ///< There were no samples to verify on.
  std::vector<std::pair<std::string, double>> seconds;  ///< By stage, in order.
  std::vector<std::string> warnings;
  std::vector<FloatConstant> float_constants;  ///< Largest first.
  RuntimeNeed oldest_runtime;
  /// Why the form is not calibrated integers, if no option asked for it.
  std::string form_reason;
  FloatType float_type = FloatType::float32;
  bool is_unrunnable = false;  ///< The runtime lacks a kernel for the model, so nothing was run.
  std::vector<Alternative> alternatives;
  std::optional<WholeRun> whole_run;  ///< In the last report of such a model's folder.
  std::optional<ProgramShare> program_share;
  std::optional<WebImport> web_import;  ///< For the target `webgpu`.
};

/// Calibrates, quantizes and verifies `model`, and writes it to `output`. If this throws, no file
/// has been written or changed.
QuantizeReport quantize(const std::filesystem::path& model, const std::filesystem::path& output,
                        const QuantizeOptions& options, const Monitor& monitor = {});

std::string to_text(const QuantizeReport& report);
std::string to_json(const QuantizeReport& report);

}  // namespace onnxq

#pragma once

#include "onnxq/inspect.h"
#include "onnxq/quantize.h"
#include "onnxq/verification.h"

namespace onnxq {

struct DebugOptions {
  SampleInput calib_data_dir;
  SampleOptions samples{.max_samples = 5};
  std::vector<std::string> op_types;
  size_t top = 40;
  bool skip_weights = false;
  bool skip_activations = false;
  bool sensitivity = false;
  std::filesystem::path json_report;
  std::filesystem::path html_report;
  RuntimeOptions runtime;
  std::optional<TaskName> task;
};

void declare_options(DebugOptions& options, auto&& declare) {
  declare(options.calib_data_dir,
          Option{"calib-data-dir", "DATA",
                 "Samples to run both models on; 5 of them, unless --max-samples says", 'c'});
  declare(options.task, kTaskOption);
  declare(options.op_types,
          Option{"op-types", "A,B", "Only the Q/DQ pairs next to these operators (default: all)"});
  declare(options.top, Option{"top", "N", "Print the N worst rows of each table; 0 for all"});
  declare(options.skip_weights, Option{"skip-weights", "", "Do not compare the weights"});
  declare(options.skip_activations,
          Option{"skip-activations", "", "Do not run the models; no samples are needed"});
  declare(options.sensitivity,
          Option{"sensitivity", "", "Also rank the layers by their own effect on the outputs"});
  declare(options.json_report,
          output_option("json-report", "FILE", "Also write the report as JSON"));
  declare(options.html_report,
          output_option("html-report", "FILE", "Also write the report as one offline web page"));
  declare_options(options.samples, declare);
  declare_options(options.runtime, declare);
}

/// How a tensor's values sit in its encoding.
struct RangeUse {
  float lowest = 0;  ///< Of the values.
  float highest = 0;
  /// The values of the lowest and highest code, in any channel.
  std::optional<std::pair<float, float>> encoded;
  std::vector<double> histogram;  ///< Non-zero values, in equal bins from `lowest` to `highest`.
  std::optional<double> clipped;  ///< The share of the values that lie outside the codes.
  std::optional<double> clipping_noise;  ///< The share of the squared error that those cause.
  std::optional<double> codes_used;      ///< The share of the type's codes that occur.
  std::optional<double> channel_spread;  ///< The widest channel's range over the median one's.
  double outlier_ratio = 1;  ///< The range of all values over that of the central 99.9%.
  std::vector<double> clipped_histogram;  ///< The clipped values, in the bins of `histogram`.
};

/// A quantized weight or activation.
struct TensorError {
  std::string name;   ///< In the float model, if that has it.
  std::string layer;  ///< What reads a weight; what writes an activation, unless that is float.
  std::string op;
  std::string type;  ///< Of the codes.
  bool per_channel = false;
  bool is_bias = false;
  size_t depth = 0;  ///< The layer's position in the quantized model.
  /// For an activation: across its Q/DQ pair, which is the error made here.
  std::optional<double> qdq_sqnr_db;
  /// Against the float model. For an activation, that is all the error so far.
  std::optional<double> sqnr_db;
  std::optional<double> cosine;
  /// The weight was rescaled by channel, and is compared after fitting those factors.
  bool fitted = false;
  /// Its products can overflow on x86 CPUs without VNNI.
  bool may_saturate = false;
  RangeUse use;
  /// For a weight whose output channels share scales: its SQNR with each channel counting the same.
  /// `sqnr_db` hardly sees the loss of a quiet channel.
  std::optional<double> channel_sqnr_db;
};

/// A quantized tensor that was not compared with the float model.
struct Unmatched {
  std::string name;
  std::string reason;
};

/// The SQNR of the worst output, when nothing but this is quantized.
struct LayerSensitivity {
  std::string layer;
  std::string op;
  size_t depth = 0;
  std::optional<double> weights_sqnr_db;
  std::optional<double> activations_sqnr_db;
  double sqnr_db = 0;  ///< Of the two noises added.
};

struct Finding {
  std::string layer;
  /// "saturation", "clipping", "unused range", "outliers", "uneven channels" or "rounding".
  std::string cause;
  std::string text;
};

struct DebugReport {
  std::filesystem::path float_model;
  uint64_t float_bytes = 0;
  std::filesystem::path quantized_model;
  uint64_t quantized_bytes = 0;
  std::string runtime_version;
  size_t samples = 0;
  /// As the runtime runs the model, with its integer kernels.
  std::vector<OutputError> outputs;
  /// The worst output with the Q/DQ pairs run as written, between float kernels.
  std::optional<double> simulated_sqnr_db;
  std::optional<std::vector<TensorError>> weights;      ///< Worst first. Nothing if skipped.
  std::optional<std::vector<TensorError>> activations;  ///< Likewise.
  std::vector<Unmatched> unmatched;
  std::vector<LayerSensitivity> sensitivity;  ///< Worst first.
  std::vector<Finding> findings;
  std::string command;  ///< What to try next; empty if nothing is wrong.
  /// Both models' kernels and times, for the web page.
  std::optional<InspectReport> float_profile;
  std::optional<InspectReport> quantized_profile;
  std::vector<std::string> warnings;
  std::optional<TaskScore> task;
  std::vector<ChoiceAgreement> choices;
  std::vector<std::string> unchecked_layers;
  std::optional<Speed> speed;     ///< For the web page.
  std::vector<StepReport> steps;  ///< For the web page of `quantize`.
  std::string command_reason;     ///< How `command` answers the findings.
};

/// Compares a quantized model, in any form and from any tool, with the float model that it was made
/// from.
DebugReport debug(const std::filesystem::path& float_model, const std::filesystem::path& qdq_model,
                  const DebugOptions& options, const Monitor& monitor = {});

/// `top` bounds the rows of each table; 0 does not.
std::string to_text(const DebugReport& report, size_t top = 40);
std::string to_json(const DebugReport& report);
std::string to_html(const DebugReport& report);

}  // namespace onnxq

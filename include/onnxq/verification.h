#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onnxq/task.h"

namespace onnxq {

struct PartError {
  std::string name;  ///< The tensor that fills this part of the output.
  double sqnr_db = 0;
};

/// How far one output of the quantized model is from the float model's.
struct OutputError {
  std::string name;
  /// If this is an inner tensor: the outputs, of data-dependent shape, that it is judged for.
  std::vector<std::string> stands_for;
  /// For a float output. Over all samples; that of the worst part, if there are parts.
  std::optional<double> sqnr_db;
  std::optional<double> cosine;
  std::optional<double> worst_sample_sqnr_db;
  std::string worst_sample;
  /// Only where the output joins parts of different scale.
  std::vector<PartError> parts;
  /// For class scores: the share of rows whose best class is the float model's.
  std::optional<double> top1_agreement;
  /// For an integer or boolean output: the share of equal elements.
  std::optional<double> exact_agreement;
  std::optional<double> sqnr_uncertainty_db;  ///< One standard error, from two samples on.
  /// The SQNR of a model that gives the first sample's answer to every sample.
  std::optional<double> constant_sqnr_db;
  /// Whether the task's score reads this output, or something that is computed from it.
  bool is_scored = false;
};

/// A node that makes a discrete choice, such as NonMaxSuppression. What follows it is compared with
/// the float model's choice in both models.
struct ChoiceAgreement {
  std::string node;
  std::string op;
  double agreement = 1;  ///< The share of its picks that the quantized model makes by itself.
};

/// One run on one thread, on the first sample.
struct Speed {
  double float_ms = 0;
  double quantized_ms = 0;
  double speedup = 0;
};

/// Conv, ConvTranspose, Gemm and MatMul nodes, and the integer kernels that the runtime made of
/// them.
struct KernelCount {
  size_t weighted = 0;
  size_t integer = 0;
};

/// How the runtime split a model between a provider and the CPU.
struct Placement {
  std::string provider;
  size_t partitions = 0;               ///< That run on the provider, between nodes on the CPU.
  std::vector<std::string> cpu_nodes;  ///< Without those that only compute sizes.
};

/// Both models' scores on the user's own labels.
struct LabelScore {
  /// "top1_accuracy", "map50_95", "hmean", "character_error_rate" or "word_error_rate".
  std::string metric;
  bool lower_is_better = false;
  double float_score = 0;
  double quantized_score = 0;
  double uncertainty = 0;  ///< One standard error of the difference, paired by sample.
  size_t samples = 0;

  /// How much worse the quantized model is. Negative if it is better.
  double drop() const {
    return lower_is_better ? quantized_score - float_score : float_score - quantized_score;
  }
};

struct Verification {
  std::string runtime_version;
  size_t samples = 0;
  bool on_eval_samples = false;  ///< Otherwise on the calibration samples.
  std::vector<OutputError> outputs;
  /// The target is another runtime or CPU, so its integer kernels were not the ones that ran.
  bool simulated = false;
  std::optional<Speed> speed;  ///< Not if simulated.
  /// Only on the CPU provider.
  std::optional<KernelCount> kernels;
  bool on_held_out_samples = false;  ///< Calibration samples that nothing was fitted to.
  std::optional<TaskScore> task;
  std::vector<ChoiceAgreement> choices;
  /// Quantized layers on which nothing that was compared depends, with these samples.
  std::vector<std::string> unchecked_layers;
  /// For a decoder with a cache: one token after `decoding_context` others.
  std::optional<Speed> decoding_speed;
  /// If `speed` is such a decoder's on a whole sequence: how many tokens that has.
  std::optional<size_t> prefill_tokens;
  std::optional<Placement> placement;  ///< With a provider, from ONNX Runtime 1.24 on.
  /// The samples also picked this model among others, so the figures flatter it. The verdict and
  /// the reports then give twice the uncertainty that `task` and `outputs` hold.
  bool chose_the_model = false;
  /// The runtime cannot load the user's model, so onnxq's float rewrite of it stood in.
  bool rewrites_unchecked = false;
  std::optional<size_t> decoding_context;  ///< The tokens in the cache for `decoding_speed`.
  /// With labels. The first is the one that a budget bounds.
  std::vector<LabelScore> label_scores;
};

/// A rule of a target, and the nodes or tensors of a model that break it.
struct Violation {
  std::string rule;
  std::vector<std::string> names;
};

/// The lowest SQNR or top-1 agreement of any output that has one.
std::optional<double> worst_sqnr_db(const std::vector<OutputError>& outputs);
std::optional<double> worst_top1_agreement(const std::vector<OutputError>& outputs);

}  // namespace onnxq

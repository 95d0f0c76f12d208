#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "onnxq/option.h"

namespace onnxq {

/// What a model is for, which decides how its outputs are scored. `none` goes by SQNR alone.
enum class TaskName {
  none,
  classification,
  embedding,
  segmentation,
  ctc,
  detection,
  audio,
  language_model,
  ranking,
  regression,
  probability
};

constexpr auto choices(TaskName /*tag*/) {
  using enum TaskName;
  return std::to_array<Choice<TaskName>>({{"classification", classification},
                                          {"embedding", embedding},
                                          {"segmentation", segmentation},
                                          {"ctc", ctc},
                                          {"detection", detection},
                                          {"audio", audio},
                                          {"language-model", language_model},
                                          {"ranking", ranking},
                                          {"regression", regression},
                                          {"probability", probability},
                                          {"none", none}});
}

constexpr Option kTaskOption{"task", "NAME",
                             "What to score the outputs as (default: inferred from the model)"};

/// The quantized model's score on a task, with the float model's answers as the truth.
struct TaskScore {
  TaskName name = TaskName::none;
  std::string metric;  ///< Such as "f1" or "kl_divergence".
  double score = 0;
  bool lower_is_better = false;
  double uncertainty = 0;  ///< One standard error, from the spread among the samples.
  size_t samples = 0;
  /// Whether the samples are enough to tell a usable model from one that is far off.
  bool is_decisive = false;
  std::optional<double> top1_agreement;  ///< For a language model, beside its KL divergence.
  std::string inferred_from;             ///< Empty if the user named the task.
  /// What the samples held to score: rows, strings, tokens, or the float model's detections.
  size_t cases = 0;
  /// The lowest cosine of an embedding, or the largest error of a score or a value.
  std::optional<double> worst_case;
  /// The score of a model that gives the first sample's answer to every sample. Unless that is far
  /// off, the score cannot fail on these samples. Measuring stops once it clearly is.
  std::optional<double> constant_score;
  /// For detection: what must match besides the box, such as "masks". Empty if nothing.
  std::string also_matched;
};

}  // namespace onnxq

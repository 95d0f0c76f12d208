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
  language_model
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
                                          {"none", none}});
}

constexpr Option kTaskOption{
    "task", "NAME", "What to score the outputs as (default: what the model's metadata says)"};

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
};

}  // namespace onnxq

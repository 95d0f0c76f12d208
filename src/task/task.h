// Scoring a model's outputs in the terms of its task, with the float model's as the truth.
// Supporting another task is a file with its `score_` function, and a row in task.cpp.
#pragma once

#include <algorithm>
#include <span>

#include "onnxq/samples.h"
#include "onnxq/task.h"

namespace onnxq {

struct Task {
  TaskName name = TaskName::none;
  std::string inferred_from;    ///< Empty if the user named it.
  double mask_threshold = 0.5;  ///< For segmentation: the probability from which a pixel is set.
  int64_t blank = 0;            ///< For CTC: the class that stands for no character.
};

/// Both models' outputs for one sample, in the same order.
struct Answers {
  const Sample& inputs;
  const Sample& expected;
  const Sample& actual;
};

/// One sample's part in a score, which is the sum of the values over the sum of the weights.
struct TaskTally {
  double value = 0;
  double weight = 0;
  double top1 = 0;  ///< For a language model: how much of the weight has the same best token.
};

/// These throw if the outputs do not have the task's form.
TaskTally score_classification(const Task& task, const Answers& answers);
TaskTally score_embedding(const Task& task, const Answers& answers);
TaskTally score_segmentation(const Task& task, const Answers& answers);
TaskTally score_ctc(const Task& task, const Answers& answers);
TaskTally score_detection(const Task& task, const Answers& answers);
TaskTally score_audio(const Task& task, const Answers& answers);
TaskTally score_language_model(const Task& task, const Answers& answers);

struct TaskRow {
  TaskName name;
  std::string_view metric;  ///< In JSON.
  std::string_view label;   ///< In text.
  TaskTally (*score)(const Task&, const Answers&);
  /// A model is close to the float one up to the first score, and far off beyond the second.
  double close = 0;
  double far_off = 0;
  /// The weights are cases that are right or wrong, so a perfect score on few says little.
  bool counts_cases = false;
  /// It is scored with the float model's discrete choices, without which the outputs do not line
  /// up.
  bool needs_same_choices = false;

  bool lower_is_better() const { return close < far_off; }
  bool is_worse(double a, double b) const { return lower_is_better() ? a > b : a < b; }
};

const TaskRow& task_row(TaskName name);

/// Nothing if the samples gave nothing to score, such as no detection in either model.
std::optional<TaskScore> total_score(const Task& task, std::span<const TaskTally> tallies);

/// Positive if `a` is better than `b` beyond what chance explains, negative if worse, else 0. Both
/// are by sample, for the same samples.
int compare_scores(TaskName name, std::span<const TaskTally> a, std::span<const TaskTally> b);

}  // namespace onnxq

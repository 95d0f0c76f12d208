// Scoring a model's outputs in the terms of its task, with the float model's as the truth.
// Supporting another task is a file with its `score_` function, and a row in task.cpp.
#pragma once

#include <algorithm>
#include <span>

#include "core/containers.h"
#include "onnxq/samples.h"
#include "onnxq/task.h"

namespace onnxq {

/// What a detector gives for each box, besides its class and score.
enum class BoxDetail { none, mask, key_points, angle };

struct Task {
  TaskName name = TaskName::none;
  std::string inferred_from;    ///< Empty if the user named it.
  double mask_threshold = 0.5;  ///< For segmentation: the probability from which a pixel is set.
  int64_t blank = 0;            ///< For CTC: the class that stands for no character.
  std::optional<BoxDetail> detail;  ///< For detection, if the model's metadata says.
  size_t key_points = 0;            ///< With `BoxDetail::key_points`: how many, and
  size_t key_point_size = 0;        ///< 2 for a position, or 3 with a confidence.
};

/// Both models' outputs for one sample, in the same order.
struct Answers {
  const Sample& inputs;
  const Sample& expected;
  const Sample& actual;
  /// Scoring adds the names of the outputs that it reads.
  NameSet& read;
};

/// The float model's values in one column of an output, and the quantized model's error there.
struct ColumnSums {
  double count = 0;
  double mean = 0;
  double spread = 0;  ///< The sum of the squared distances from the mean.
  double error = 0;   ///< The sum of the squared errors.
};

/// One sample's part in a score, which is the sum of the values over the sum of the weights.
struct TaskTally {
  double value = 0;
  double weight = 0;
  double top1 = 0;  ///< For a language model: how much of the weight has the same best token.
  size_t cases = 0;
  std::optional<double> worst_case;
  std::string_view also_matched;
  /// For the tasks that compare samples with each other. Their row's `pool` turns these into the
  /// value and the weight.
  std::vector<std::pair<float, float>> scores;  ///< The float model's, and the quantized model's.
  std::vector<ColumnSums> columns;
};

/// These throw if the outputs do not have the task's form.
TaskTally score_classification(const Task& task, const Answers& answers);
TaskTally score_embedding(const Task& task, const Answers& answers);
TaskTally score_segmentation(const Task& task, const Answers& answers);
TaskTally score_ctc(const Task& task, const Answers& answers);
TaskTally score_detection(const Task& task, const Answers& answers);
TaskTally score_audio(const Task& task, const Answers& answers);
TaskTally score_language_model(const Task& task, const Answers& answers);
TaskTally score_ranking(const Task& task, const Answers& answers);
TaskTally score_regression(const Task& task, const Answers& answers);
TaskTally score_probability(const Task& task, const Answers& answers);

void pool_ranking(std::span<TaskTally> tallies);
void pool_regression(std::span<TaskTally> tallies);
void pool_probability(std::span<TaskTally> tallies);

/// The magnitudes of the short-time spectra of float32 waveforms, which lie on the last axis.
Tensor spectral_magnitudes(const Tensor& waves);
/// Whether a tensor is long enough to be a waveform.
bool can_be_waveform(const Tensor& tensor);

/// What a task reports beside its mean.
enum class WorstCase { none, lowest_score, largest_error };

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
  std::string_view case_noun;  ///< Empty if the cases are not worth counting.
  WorstCase worst_case = WorstCase::none;
  /// Fills in each sample's value and weight, where those depend on the other samples.
  void (*pool)(std::span<TaskTally>) = nullptr;

  bool lower_is_better() const { return close < far_off; }
  bool is_worse(double a, double b) const { return lower_is_better() ? a > b : a < b; }
};

/// Fewer samples than this say nothing of their spread.
constexpr size_t kFewestSamples = 4;

const TaskRow& task_row(TaskName name);

/// Nothing if the samples gave nothing to score, such as no detection in either model.
/// `constant_score` is that of a model which ignores its input.
std::optional<TaskScore> total_score(const Task& task, std::span<const TaskTally> tallies,
                                     std::optional<double> constant_score = {});

/// False if a model that ignores its input would not be far off by this score.
bool can_fail(const TaskScore& score);

/// With `factor` times the uncertainty, and decisive only if it still is.
TaskScore widened(TaskScore score, double factor);

/// Positive if `a` is better than `b` beyond what chance explains, negative if worse, else 0. Both
/// are by sample, for the same samples.
int compare_scores(TaskName name, std::span<const TaskTally> a, std::span<const TaskTally> b);

}  // namespace onnxq

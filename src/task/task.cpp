#include "task/task.h"

#include <algorithm>
#include <cmath>

namespace onnxq {
namespace {

constexpr auto kTasks = std::to_array<TaskRow>({
    {TaskName::classification, "top1_agreement", "top-1 agreement", score_classification, 0.98, 0.9,
     true, false, "answer"},
    {TaskName::embedding, "cosine", "cosine", score_embedding, 0.995, 0.98, false, false,
     "embedding", WorstCase::lowest_score},
    {TaskName::segmentation, "mask_iou", "mask IoU", score_segmentation, 0.97, 0.9, false, false,
     "mask"},
    {TaskName::ctc, "string_agreement", "equal strings", score_ctc, 0.97, 0.9, true, false,
     "string"},
    {TaskName::detection, "f1", "F1", score_detection, 0.97, 0.9, true, false, "detection"},
    {TaskName::audio, "log_spectral_distance_db", "log-spectral distance in dB", score_audio, 3, 6,
     false, true},
    {TaskName::language_model, "kl_divergence", "KL divergence", score_language_model, 0.02, 0.3,
     false, false, "token"},
    {TaskName::ranking, "gap_agreement", "agreement of score gaps", score_ranking, 0.95, 0.85,
     false, false, "score", WorstCase::largest_error, pool_ranking},
    {TaskName::regression, "r2", "R²", score_regression, 0.99, 0.94, false, false, "",
     WorstCase::largest_error, pool_regression},
    {TaskName::probability, "f1", "F1", score_probability, 0.97, 0.9, true, false, "rarer answer",
     WorstCase::largest_error, pool_probability},
});

std::vector<TaskTally> pooled(TaskName name, std::span<const TaskTally> tallies) {
  std::vector<TaskTally> copies(std::from_range, tallies);
  if (name != TaskName::none && task_row(name).pool) task_row(name).pool(copies);
  return copies;
}

/// A ratio of sums, and what each sample adds to its error (the delta method).
struct Ratio {
  double value = 0;
  double weight = 0;
  std::vector<double> residuals;
};

Ratio ratio_of(std::span<const TaskTally> tallies) {
  Ratio ratio;
  for (const TaskTally& tally : tallies) {
    ratio.value += tally.value;
    ratio.weight += tally.weight;
  }
  if (ratio.weight == 0) return ratio;
  ratio.value /= ratio.weight;
  for (const TaskTally& tally : tallies)
    ratio.residuals.push_back((tally.value - ratio.value * tally.weight) / ratio.weight);
  return ratio;
}

double standard_error(std::span<const double> residuals) {
  double squares = 0;
  for (const double residual : residuals) squares += residual * residual;
  const auto count = static_cast<double>(residuals.size());
  return std::sqrt(squares * count / std::max(count - 1, 1.0));
}

/// Whether the far-off mark lies more than two standard errors from the score. For counted cases
/// the error is at least that of a model at the mark, as in Wilson's interval: such a model gets 26
/// of 26 right in one trial of 15.
bool is_clear_of_mark(const TaskScore& score, double widening) {
  const TaskRow& row = task_row(score.name);
  const double cases = std::max(static_cast<double>(score.cases), 1.0);
  const double at_mark = row.counts_cases ? std::sqrt(row.far_off * (1 - row.far_off) / cases) : 0;
  return std::abs(score.score - row.far_off) > 2 * widening * std::max(score.uncertainty, at_mark);
}

}  // namespace

const TaskRow& task_row(TaskName name) { return *std::ranges::find(kTasks, name, &TaskRow::name); }

std::optional<TaskScore> total_score(const Task& task, std::span<const TaskTally> tallies,
                                     std::optional<double> constant_score) {
  const std::vector<TaskTally> parts = pooled(task.name, tallies);
  const Ratio ratio = ratio_of(parts);
  if (ratio.weight == 0) return std::nullopt;
  const TaskRow& row = task_row(task.name);
  TaskScore total{.name = task.name,
                  .metric = std::string(row.metric),
                  .score = ratio.value,
                  .lower_is_better = row.lower_is_better(),
                  .uncertainty = standard_error(ratio.residuals),
                  .samples = parts.size(),
                  .inferred_from = task.inferred_from,
                  .constant_score = constant_score};
  // By Laplace's rule, after n right cases the next is still wrong once in n + 2.
  if (row.counts_cases) total.uncertainty = std::max(total.uncertainty, 1 / (ratio.weight + 2));
  // Each sample is in a pair on either side, which doubles its influence (Hoeffding, 1948).
  if (task.name == TaskName::ranking) total.uncertainty *= 2;
  size_t scored_samples = 0;
  for (const TaskTally& part : parts) {
    scored_samples += part.weight > 0 ? 1 : 0;
    total.cases += part.cases;
    if (!part.also_matched.empty()) total.also_matched = part.also_matched;
    if (task.name == TaskName::language_model)
      total.top1_agreement = total.top1_agreement.value_or(0) + part.top1 / ratio.weight;
    if (!part.worst_case) continue;
    const auto [least, most] =
        std::minmax({total.worst_case.value_or(*part.worst_case), *part.worst_case});
    total.worst_case = row.worst_case == WorstCase::lowest_score ? least : most;
  }
  total.is_decisive = scored_samples >= kFewestSamples && is_clear_of_mark(total, 1) &&
                      (can_fail(total) || row.is_worse(total.score, row.far_off));
  return total;
}

bool can_fail(const TaskScore& score) {
  const TaskRow& row = task_row(score.name);
  return !score.constant_score || row.is_worse(*score.constant_score, row.far_off);
}

TaskScore widened(TaskScore score, double factor) {
  score.is_decisive = score.is_decisive && is_clear_of_mark(score, factor);
  score.uncertainty *= factor;
  return score;
}

int compare_scores(TaskName name, std::span<const TaskTally> a, std::span<const TaskTally> b) {
  Ratio first = ratio_of(pooled(name, a));
  const Ratio second = ratio_of(pooled(name, b));
  if (first.weight == 0 || second.weight == 0 || a.size() < kFewestSamples) return 0;
  // Both are hard on the same samples, so it is their differences that count.
  std::ranges::transform(first.residuals, second.residuals, first.residuals.begin(), std::minus());
  if (std::abs(first.value - second.value) <= 2 * standard_error(first.residuals)) return 0;
  return task_row(name).is_worse(first.value, second.value) ? -1 : 1;
}

}  // namespace onnxq

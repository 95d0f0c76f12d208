#include "task/task.h"

#include <algorithm>
#include <cmath>

namespace onnxq {
namespace {

constexpr auto kTasks = std::to_array<TaskRow>({
    {TaskName::classification, "top1_agreement", "top-1 agreement", score_classification, 0.98, 0.9,
     true},
    {TaskName::embedding, "cosine", "cosine", score_embedding, 0.995, 0.98},
    {TaskName::segmentation, "mask_iou", "mask IoU", score_segmentation, 0.97, 0.9},
    {TaskName::ctc, "string_agreement", "equal strings", score_ctc, 0.97, 0.9, true},
    {TaskName::detection, "f1", "F1", score_detection, 0.97, 0.9, true},
    {TaskName::audio, "log_spectral_distance_db", "log-spectral distance in dB", score_audio, 3, 6,
     false, true},
    {TaskName::language_model, "kl_divergence", "KL divergence", score_language_model, 0.02, 0.3},
});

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

constexpr size_t kFewestSamples = 4;

}  // namespace

const TaskRow& task_row(TaskName name) { return *std::ranges::find(kTasks, name, &TaskRow::name); }

std::optional<TaskScore> total_score(const Task& task, std::span<const TaskTally> tallies) {
  const Ratio ratio = ratio_of(tallies);
  if (ratio.weight == 0) return std::nullopt;
  const TaskRow& row = task_row(task.name);
  TaskScore total{.name = task.name,
                  .metric = std::string(row.metric),
                  .score = ratio.value,
                  .lower_is_better = row.lower_is_better(),
                  .uncertainty = standard_error(ratio.residuals),
                  .samples = tallies.size(),
                  .inferred_from = task.inferred_from};
  // By Laplace's rule, after n right cases the next is still wrong once in n + 2.
  if (row.counts_cases) total.uncertainty = std::max(total.uncertainty, 1 / (ratio.weight + 2));
  total.is_decisive = tallies.size() >= kFewestSamples &&
                      std::abs(total.score - row.far_off) > 2 * total.uncertainty;
  if (task.name != TaskName::language_model) return total;
  total.top1_agreement = 0;
  for (const TaskTally& tally : tallies) *total.top1_agreement += tally.top1 / ratio.weight;
  return total;
}

int compare_scores(TaskName name, std::span<const TaskTally> a, std::span<const TaskTally> b) {
  Ratio first = ratio_of(a);
  const Ratio second = ratio_of(b);
  if (first.weight == 0 || second.weight == 0 || a.size() < kFewestSamples) return 0;
  // Both are hard on the same samples, so it is their differences that count.
  std::ranges::transform(first.residuals, second.residuals, first.residuals.begin(), std::minus());
  if (std::abs(first.value - second.value) <= 2 * standard_error(first.residuals)) return 0;
  return task_row(name).is_worse(first.value, second.value) ? -1 : 1;
}

}  // namespace onnxq

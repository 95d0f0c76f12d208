// The coefficient of determination, R²: the share of the float model's variation over the samples
// that the quantized model reproduces. Unlike SQNR it gives no credit for the mean. Each column of
// a [batch, targets] output counts the same, whatever its unit.
#include <cmath>

#include "task/outputs.h"

namespace onnxq {
namespace {

/// The update of Chan, Golub and LeVeque, which keeps its digits beside a large mean.
void merge(ColumnSums& total, const ColumnSums& part) {
  if (part.count == 0) return;
  const double shift = part.mean - total.mean;
  const double share = part.count / (total.count + part.count);
  total.spread += part.spread + shift * shift * total.count * share;
  total.mean += shift * share;
  total.count += part.count;
  total.error += part.error;
}

}  // namespace

TaskTally score_regression(const Task& /*task*/, const Answers& answers) {
  const OutputPair both = pick_output(answers, "logit", "a float output", [](const Tensor& tensor) {
    return is_floating(tensor.type);
  });
  // A wider row is a sequence or a map, whose values share one unit.
  constexpr int64_t kMostTargets = 256;
  const Shape& shape = both.expected.shape;
  const bool has_targets = shape.size() == 2 && shape[1] > 0 && shape[1] <= kMostTargets &&
                           real_positions(answers.inputs, both.expected).empty();
  TaskTally tally{.columns = std::vector<ColumnSums>(has_targets ? shape[1] : 1)};
  for_each_real_value(answers, both, [&](size_t element, double wanted, double got) {
    merge(tally.columns[element % tally.columns.size()],
          {.count = 1, .mean = wanted, .error = (wanted - got) * (wanted - got)});
    tally.worst_case = std::max(tally.worst_case.value_or(0), std::abs(wanted - got));
  });
  return tally;
}

void pool_regression(std::span<TaskTally> tallies) {
  // Rows of different lengths have no columns in common.
  size_t width = 0;
  for (const TaskTally& tally : tallies) {
    if (!tally.columns.empty())
      width = width == 0 || width == tally.columns.size() ? tally.columns.size() : 1;
  }
  std::vector<ColumnSums> totals(width);
  for (const TaskTally& tally : tallies) {
    for (size_t i = 0; i < tally.columns.size(); ++i) merge(totals[i % width], tally.columns[i]);
  }
  for (TaskTally& tally : tallies) {
    for (size_t i = 0; i < tally.columns.size(); ++i) {
      const ColumnSums& own = tally.columns[i];
      const ColumnSums& total = totals[i % width];
      if (total.spread == 0) continue;
      const double spread = own.spread + own.count * std::pow(own.mean - total.mean, 2);
      tally.weight += spread / total.spread;
      tally.value += (spread - own.error) / total.spread;
    }
  }
}

}  // namespace onnxq

// How much of the gaps between scores, over all pairs from all samples, the quantized model keeps.
// A gap loses as much as it changes, and all if the pair swaps. The share of pairs in order would
// not do: a reranker gives most passages nearly one low score, so that their order is chance in the
// best model, while the few relevant ones stay ahead of them even in a ruined one.
#include <cmath>

#include "task/outputs.h"

namespace onnxq {

TaskTally score_ranking(const Task& /*task*/, const Answers& answers) {
  TaskTally tally = paired_scores(
      answers, pick_output(answers, "logit", "one score for each item", [](const Tensor& tensor) {
        return is_floating(tensor.type) &&
               (tensor.rank() <= 2 || (tensor.rank() == 3 && tensor.shape.back() == 1));
      }));
  tally.cases = tally.scores.size();
  return tally;
}

void pool_ranking(std::span<TaskTally> tallies) {
  std::vector<std::pair<float, float>> all;
  for (const TaskTally& tally : tallies) all.append_range(tally.scores);
  // Each score meets partners from the whole range, but not so many that the time is quadratic.
  constexpr size_t kMostPartners = 512;
  std::ranges::stable_sort(all, {}, &std::pair<float, float>::first);
  const size_t step = (all.size() + kMostPartners - 1) / kMostPartners;
  for (TaskTally& tally : tallies) {
    for (const auto& [wanted, got] : tally.scores) {
      for (size_t i = step / 2; i < all.size(); i += step) {
        const double gap = static_cast<double>(wanted) - all[i].first;
        const double change = static_cast<double>(got) - all[i].second - gap;
        tally.weight += std::abs(gap);
        tally.value += std::max(std::abs(gap) - std::abs(change), 0.0);
      }
    }
  }
}

}  // namespace onnxq

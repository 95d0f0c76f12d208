#include "labels/paired_score.h"

#include <cmath>
#include <random>

#include "core/text.h"

namespace onnxq {
namespace {

WeightedScore ratio_of_shares(const std::vector<Marks>& marks, size_t number) {
  return [&marks, number](std::span<const double> weights) {
    Share sum;
    for (size_t i = 0; i < marks.size(); ++i) {
      sum.count += weights[i] * marks[i].shares[number].count;
      sum.total += weights[i] * marks[i].shares[number].total;
    }
    return sum.total > 0 ? sum.count / sum.total : NAN;
  };
}

/// By the bootstrap. Both models get the same draws, since both find the same samples hard.
double spread_of_difference(const WeightedScore& a, const WeightedScore& b, size_t samples) {
  constexpr int kDraws = 200;  // They give the spread to within 5%.
  std::mt19937_64 random(0);
  double count = 0;
  double sum = 0;
  double squares = 0;
  for (int draw = 0; draw < kDraws; ++draw) {
    std::vector<double> weights(samples);
    for (size_t i = 0; i < samples; ++i) ++weights[random() % samples];
    const double difference = a(weights) - b(weights);
    if (std::isnan(difference)) continue;
    ++count;
    sum += difference;
    squares += difference * difference;
  }
  return count < 2 ? 0 : std::sqrt(std::max(squares - sum * sum / count, 0.0) / (count - 1));
}

}  // namespace

LabelScore paired_score(const Metric& metric, size_t number, const std::vector<Marks>& of_float,
                        const std::vector<Marks>& of_quantized) {
  const auto prepare = [&](const std::vector<Marks>& marks) {
    return metric.prepare ? metric.prepare(marks) : ratio_of_shares(marks, number);
  };
  const WeightedScore before = prepare(of_float);
  const WeightedScore after = prepare(of_quantized);
  const std::vector<double> once(of_float.size(), 1);
  LabelScore score{metric.name,
                   metric.lower_is_better,
                   before(once),
                   after(once),
                   spread_of_difference(before, after, once.size()),
                   once.size()};
  if (std::isnan(score.drop()))
    fail("the labels of the --eval samples are all empty; give samples with something to find");
  // By Laplace's rule, after n cases without a change the next still changes once in n + 2.
  double cases = 0;
  for (const Marks& marks : of_float)
    cases +=
        metric.prepare ? static_cast<double>(marks.true_kinds.size()) : marks.shares[number].total;
  score.uncertainty = std::max(score.uncertainty, 1 / (cases + 2));
  return score;
}

}  // namespace onnxq

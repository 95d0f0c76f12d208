// The KL divergence of the quantized model's next-token distribution from the float model's, in
// nats, and whether the best token is the same; over the real positions.
#include <algorithm>
#include <cmath>

#include "task/outputs.h"
#include "task/padding.h"

namespace onnxq {
namespace {

double log_sum_exp(std::span<const float> logits) {
  const float largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  return largest + std::log(sum);
}

double divergence(std::span<const float> wanted, std::span<const float> got) {
  const double wanted_total = log_sum_exp(wanted);
  const double got_total = log_sum_exp(got);
  double sum = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double log_probability = wanted[i] - wanted_total;
    const double probability = std::exp(static_cast<float>(log_probability));
    if (probability > 0) sum += probability * (log_probability - (got[i] - got_total));
  }
  // An answer with NaN in it scores as one that is sure of the wrong token.
  constexpr double kWorst = 100;
  return std::isfinite(sum) ? std::max(sum, 0.0) : kWorst;
}

}  // namespace

TaskTally score_language_model(const Task& /*task*/, const Answers& answers) {
  const auto [expected, actual] = pick_output(answers, "logit", "logits", [](const Tensor& tensor) {
    return is_floating(tensor.type) && (tensor.rank() == 2 || tensor.rank() == 3) &&
           tensor.shape.back() > 1;
  });
  const auto vocabulary = static_cast<size_t>(expected.shape.back());
  const std::vector<bool> real =
      expected.rank() == 3 ? real_positions(answers.inputs, expected) : std::vector<bool>();
  const std::vector<int64_t> wanted = best_classes(expected, -1);
  const std::vector<int64_t> got = best_classes(actual, -1);
  TaskTally tally;
  for (size_t row = 0; row < wanted.size(); ++row) {
    if (!real.empty() && !real[row]) continue;
    tally.weight += 1;
    ++tally.cases;
    tally.top1 += wanted[row] == got[row] ? 1 : 0;
    tally.value += divergence(expected.values<float>().subspan(row * vocabulary, vocabulary),
                              actual.values<float>().subspan(row * vocabulary, vocabulary));
  }
  return tally;
}

}  // namespace onnxq

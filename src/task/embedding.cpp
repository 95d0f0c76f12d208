// The cosine between the two models' embeddings. Those of tokens, [batch, tokens, width], are first
// averaged over the real tokens, and a feature map over its pixels.
#include <cmath>
#include <numeric>

#include "task/outputs.h"
#include "task/padding.h"

namespace onnxq {

TaskTally score_embedding(const Task& /*task*/, const Answers& answers) {
  const auto [expected, actual] =
      pick_output(answers, "embedding", "embeddings", [](const Tensor& tensor) {
        return is_floating(tensor.type) && tensor.rank() > 0 && tensor.size() > 0;
      });
  const auto batch = static_cast<size_t>(expected.rank() > 1 ? expected.shape[0] : 1);
  const AxisLayout layout = layout_around(expected.shape, expected.rank() > 3 ? 1 : -1);
  const std::vector<bool> real =
      expected.rank() == 3 ? real_positions(answers.inputs, expected) : std::vector<bool>();
  const auto pooled = [&](const Tensor& tensor, size_t item) {
    std::vector<double> sums(layout.channels);
    const std::span<const float> values = tensor.values<float>();
    const size_t size = values.size() / batch;
    for (size_t i = item * size; i < (item + 1) * size; ++i) {
      if (real.empty() || real[i / layout.channels])
        sums[i / layout.inner % layout.channels] += values[i];
    }
    return sums;
  };
  const auto dot = [](const std::vector<double>& a, const std::vector<double>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };
  TaskTally tally;
  for (size_t item = 0; item < batch; ++item) {
    const std::vector<double> wanted = pooled(expected, item);
    const std::vector<double> got = pooled(actual, item);
    if (!(dot(wanted, wanted) > 0)) continue;
    double cosine = dot(wanted, got) / std::sqrt(dot(wanted, wanted) * dot(got, got));
    if (!std::isfinite(cosine)) cosine = 0;
    tally.weight += 1;
    ++tally.cases;
    tally.value += cosine;
    tally.worst_case = std::min(tally.worst_case.value_or(1), cosine);
  }
  return tally;
}

}  // namespace onnxq

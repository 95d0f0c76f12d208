// The share of rows whose best class is the float model's. Classes lie on the last axis.
#include "task/outputs.h"
#include "task/padding.h"
#include "task/predictions.h"

namespace onnxq {

BestClasses read_classes(const Answers& answers) {
  const auto [expected, actual] = pick_output(
      answers, "logit", "class scores",
      [](const Tensor& tensor) { return is_floating(tensor.type) && tensor.rank() > 0; });
  // A convolutional head leaves axes of size 1 after the classes.
  int axis = expected.rank() - 1;
  while (axis > 1 && expected.shape[axis] == 1 && expected.rank() == 4) --axis;
  const float threshold = are_probabilities(expected.values<float>()) ? 0.5F : 0;
  const auto classes = [&](const Tensor& scores) {
    if (scores.shape[axis] > 1) return best_classes(scores, axis);
    std::vector<int64_t> sides;
    for (const float score : scores.values<float>()) sides.push_back(score > threshold ? 1 : 0);
    return sides;
  };
  return {classes(expected), classes(actual), real_positions(answers.inputs, expected),
          static_cast<size_t>(std::max<int64_t>(expected.shape[axis], 2))};
}

TaskTally score_classification(const Task& /*task*/, const Answers& answers) {
  const auto [wanted, got, real, classes] = read_classes(answers);
  TaskTally tally;
  for (size_t row = 0; row < wanted.size(); ++row) {
    if (real.size() == wanted.size() && !real[row]) continue;
    tally.weight += 1;
    ++tally.cases;
    tally.value += wanted[row] == got[row] ? 1 : 0;
  }
  return tally;
}

}  // namespace onnxq

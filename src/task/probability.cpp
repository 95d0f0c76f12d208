// F1 of yes-or-no decisions at a probability of 0.5, as for voice activity, wake words or labels
// that are independent. It is taken on the rarer answer: where one frame in a hundred holds the
// word, a model that never hears it would otherwise agree on 99%.
#include "task/outputs.h"

namespace onnxq {

TaskTally score_probability(const Task& /*task*/, const Answers& answers) {
  return paired_scores(answers,
                       pick_output(answers, "logit", "probabilities or their logits",
                                   [](const Tensor& tensor) { return is_floating(tensor.type); }));
}

void pool_probability(std::span<TaskTally> tallies) {
  std::vector<float> all;
  for (const TaskTally& tally : tallies) {
    for (const auto& [wanted, got] : tally.scores) all.push_back(wanted);
  }
  const float threshold = are_probabilities(all) ? 0.5F : 0;
  const auto is_yes = [&](float value) { return value > threshold; };
  const bool rare_answer = 2 * std::ranges::count_if(all, is_yes) <= std::ssize(all);
  for (TaskTally& tally : tallies) {
    for (const auto& [wanted, got] : tally.scores) {
      const int in_float = is_yes(wanted) == rare_answer ? 1 : 0;
      const int in_quantized = is_yes(got) == rare_answer ? 1 : 0;
      tally.cases += in_float;
      tally.value += in_float * in_quantized;
      tally.weight += (in_float + in_quantized) / 2.0;
    }
  }
}

}  // namespace onnxq

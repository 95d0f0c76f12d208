// The share of sequences that decode to the float model's string: the best class of each frame,
// with repeats merged and blanks dropped (Graves et al., 2006).
#include "task/outputs.h"
#include "task/predictions.h"

namespace onnxq {

DecodedStrings read_strings(const Task& task, const Answers& answers) {
  const auto [expected, actual] = pick_output(
      answers, "logit", "class scores for each frame",
      [](const Tensor& tensor) { return is_floating(tensor.type) && tensor.rank() == 3; });
  const Tensor& input = answers.inputs.empty() ? expected : answers.inputs.front().tensor;
  const int64_t fed = input.shape.empty() ? 1 : input.shape[0];
  const bool is_time_first = expected.shape[0] != fed && expected.shape[1] == fed;
  const int64_t batch = expected.shape[is_time_first ? 1 : 0];
  const int64_t frames = expected.shape[is_time_first ? 0 : 1];
  const auto decode = [&](const std::vector<int64_t>& best, int64_t item) {
    std::vector<int64_t> text;
    for (int64_t frame = 0, previous = task.blank; frame < frames; ++frame) {
      const int64_t symbol = best[is_time_first ? frame * batch + item : item * frames + frame];
      if (symbol != previous && symbol != task.blank) text.push_back(symbol);
      previous = symbol;
    }
    return text;
  };
  const std::vector<int64_t> wanted = best_classes(expected, -1);
  const std::vector<int64_t> got = best_classes(actual, -1);
  DecodedStrings strings{.classes = static_cast<size_t>(expected.shape[2])};
  for (int64_t item = 0; item < batch; ++item) {
    strings.expected.push_back(decode(wanted, item));
    strings.actual.push_back(decode(got, item));
  }
  return strings;
}

TaskTally score_ctc(const Task& task, const Answers& answers) {
  const DecodedStrings strings = read_strings(task, answers);
  TaskTally tally;
  for (size_t item = 0; item < strings.expected.size(); ++item) {
    const std::vector<int64_t>& text = strings.expected[item];
    const bool is_same = text == strings.actual[item];
    if (is_same && text.empty()) continue;  // A model that reads nothing at all would agree too.
    tally.weight += 1;
    tally.cases += text.empty() ? 0 : 1;
    tally.value += is_same ? 1 : 0;
  }
  return tally;
}

}  // namespace onnxq

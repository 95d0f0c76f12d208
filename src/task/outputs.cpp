#include "task/outputs.h"

#include "core/text.h"

namespace onnxq {

OutputPair as_floats(const Tensor& expected, const Tensor& actual) {
  const bool is_comparable = expected.shape == actual.shape && is_numeric(actual.type);
  return {convert(expected, DataType::float32),
          is_comparable ? convert(actual, DataType::float32)
                        : make_tensor(expected.shape, std::vector<float>(expected.size()))};
}

OutputPair pick_output(const Answers& answers, std::string_view hint, std::string_view wanted,
                       const std::function<bool(const Tensor&)>& fits) {
  for (const std::string_view part : {hint, std::string_view()}) {
    for (size_t i = 0; i < answers.expected.size(); ++i) {
      const auto& [name, tensor] = answers.expected[i];
      if (!is_numeric(tensor.type) || !fits(tensor) || !lowercase(name).contains(part)) continue;
      answers.read.insert(name);
      return as_floats(tensor, answers.actual[i].tensor);
    }
  }
  fail_form(answers, wanted);
}

void fail_form(const Answers& answers, std::string_view wanted) {
  std::vector<std::string> outputs;
  for (const auto& [name, tensor] : answers.expected)
    outputs.push_back(name + format_shape(tensor.shape));
  fail_usage("--task needs {}, and the model gives {}; choose another task, or none", wanted,
             quote_list(outputs));
}

TaskTally paired_scores(const Answers& answers, const OutputPair& both) {
  TaskTally tally;
  for_each_real_value(answers, both, [&](size_t /*element*/, float wanted, float got) {
    tally.scores.emplace_back(wanted, got);
    tally.worst_case = std::max<double>(tally.worst_case.value_or(0), std::abs(wanted - got));
  });
  return tally;
}

std::vector<int64_t> best_classes(const Tensor& scores, int axis) {
  const AxisLayout layout = layout_around(scores.shape, axis);
  std::vector<int64_t> best(layout.outer * layout.inner);
  for (size_t row = 0; row < best.size(); ++row) {
    const float* first = scores.values<float>().data() +
                         row / layout.inner * layout.inner * layout.channels + row % layout.inner;
    size_t winner = 0;
    for (size_t c = 1; c < layout.channels; ++c)
      winner = first[c * layout.inner] > first[winner * layout.inner] ? c : winner;
    best[row] = static_cast<int64_t>(winner);
  }
  return best;
}

bool are_probabilities(std::span<const float> values) {
  constexpr float kSlack = 1e-3F;  // Fast sigmoids overshoot a little.
  return std::ranges::all_of(values,
                             [](float value) { return value >= -kSlack && value <= 1 + kSlack; });
}

}  // namespace onnxq

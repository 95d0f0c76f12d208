// What the tasks share: finding their output, and reading it.
#pragma once

#include <cmath>
#include <functional>

#include "core/tensor.h"
#include "task/padding.h"
#include "task/task.h"

namespace onnxq {

/// One output of both models, as float32 of one shape.
struct OutputPair {
  Tensor expected;
  Tensor actual;
};

/// An answer of another shape is no answer, so zeros stand for it.
OutputPair as_floats(const Tensor& expected, const Tensor& actual);

/// Of the outputs that `fits` accepts, the first with `hint` in its name, else the first. If there
/// is none, the error says that the task needs `wanted`.
OutputPair pick_output(const Answers& answers, std::string_view hint, std::string_view wanted,
                       const std::function<bool(const Tensor&)>& fits);

[[noreturn]] void fail_form(const Answers& answers, std::string_view wanted);

/// Calls `visit(element, expected, actual)` wherever the float model has a finite value that is no
/// padding. A quantized value that is not finite comes as a very large one.
void for_each_real_value(const Answers& answers, const OutputPair& both, const auto& visit) {
  constexpr float kVeryLarge = 1e30F;
  const std::vector<bool> real = real_positions(answers.inputs, both.expected);
  const std::span<const float> wanted = both.expected.values<float>();
  const std::span<const float> got = both.actual.values<float>();
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::isfinite(wanted[i]) && (real.empty() || real[i / (wanted.size() / real.size())]))
      visit(i, wanted[i], std::isfinite(got[i]) ? got[i] : kVeryLarge);
  }
}

/// A tally of those values as its `scores`, with the largest error.
TaskTally paired_scores(const Answers& answers, const OutputPair& both);

/// For each position on the other axes, the index of the largest value along `axis`.
std::vector<int64_t> best_classes(const Tensor& scores, int axis);

/// Otherwise the values are taken for logits.
bool are_probabilities(std::span<const float> values);

}  // namespace onnxq

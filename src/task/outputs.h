// What the tasks share: finding their output, and reading it.
#pragma once

#include <functional>

#include "core/tensor.h"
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

/// For each position on the other axes, the index of the largest value along `axis`.
std::vector<int64_t> best_classes(const Tensor& scores, int axis);

/// Otherwise the values are taken for logits.
bool are_probabilities(std::span<const float> values);

}  // namespace onnxq

// Random gradients to start a backward pass with.
#pragma once

#include "measure/criteria.h"
#include "observe/backward.h"

namespace onnxq {

/// Gradients v for the judged outputs, such that for a small error e in them, the mean of (v . e)^2
/// is the noise by which candidates are compared: noise over signal in each output or part of one,
/// with probabilities as logits, or a language model's KL divergence (Hutchinson, 1989).
/// `outputs` are those of `criteria.reference`.
Gradients draw_seeds(const Criteria& criteria, TaskName task, const Sample& sample,
                     std::span<const Tensor> outputs, std::mt19937_64& random);

}  // namespace onnxq

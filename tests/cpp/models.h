// Small models in ONNX's text syntax, with random weights, and ways to run and compare them.
#pragma once

#include <limits>
#include <random>

#include "graph/model.h"
#include "onnxq/samples.h"
#include "runtime/runtime.h"

namespace onnxq {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

const Runtime& test_runtime();

Tensor random_tensor(const Shape& shape, std::mt19937& random, float lowest = -1,
                     float highest = 1);

/// `graph` is a signature and a body. Inputs whose names start with `w` or `b` become random
/// constants, and those with `p` positive ones. The slices of a `w` along axis 0 differ in size by
/// up to `unevenness` times.
Model make_model(const std::string& graph, int opset = 13, float unevenness = 1);

Samples random_samples(const Model& model, size_t count, unsigned seed = 1);

/// The worst output's SQNR when `candidate` stands in for `reference`.
double sqnr_between(const Model& reference, const Model& candidate, bool optimized = false);

/// The operators in order, separated by spaces.
std::string operators_of(const Model& model);

}  // namespace onnxq

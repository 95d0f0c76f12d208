#include "analyze/sensitivity.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <atomic>

#include "graph/io.h"
#include "graph/schema.h"

namespace onnxq {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;

constexpr Codes kInt8{DataType::int8, -128, 127};

Tensor diagonal(float value) { return make_tensor<float>({2, 2}, {value, 0, 0, value}); }

/// t0 -> t1 -> ..., each step a MatMul with the identity, named like its output.
Model chain(int length) {
  std::string nodes;
  for (int i = 1; i <= length; ++i)
    nodes += fmt::format("[t{0}] t{0} = MatMul(t{1}, w)\n", i, i - 1);
  Model model = parse_model(
      fmt::format("<ir_version: 8, opset_import: [\"\": 13]> g (float[1,2] t0) => (float[1,2] t{}) "
                  "<float[2,2] w = {{1, 0, 0, 1}}> {{ {} }}",
                  length, nodes));
  infer_types(model);
  return model;
}

Samples rows(const std::vector<std::vector<float>>& values) {
  std::vector<Sample> samples;
  samples.reserve(values.size());
  for (const std::vector<float>& row : values)
    samples.push_back({{"t0", make_tensor({1, 2}, row)}});
  return make_samples(samples);
}

TEST(Sensitivity, GivesEachDisturbanceItsOwnNoise) {
  const std::vector<Disturbance> disturbances{
      {.activations = {{"t0", {kInt8, {2.5F}, {0}}}}},         // 3, 4 -> 2.5, 5
      {.activations = {{"t2", {kInt8, {1}, {125}}}}},          // Clips the output at 2.
      {.activations = {{"t1", {kInt8, {1, 3}, {0, 0}, 1}}}},   // 4 -> 3
      {.activations = {{"t1", {kInt8, {5, 1}, {0, 0}, -1}}}},  // 3 -> 5
      {.weights = {{"t1", [] { return diagonal(1.5F); }}}},    // Half too much.
      {.activations = {{"t1", {kInt8, {1}, {122}}}},           // 6, 8 -> 5, 5
       .weights = {{"t1", [] { return diagonal(2); }}}},
      {.activations = {{"absent", {kInt8, {1}, {0}}}}}};
  const auto near = [](double squares) { return DoubleNear(squares / 25, 1e-6); };
  EXPECT_THAT(measure_sensitivity(load_runtime({}), chain(2), disturbances, *rows({{3, 4}})),
              ElementsAre(near(1.25), near(5), near(1), near(4), near(6.25), near(5), 0));
}

TEST(Sensitivity, EstimatesManyInFewRunsAlikeOnAnyThreadCount) {
  constexpr int kLength = 48;
  std::atomic<size_t> weights_made = 0;
  std::vector<Disturbance> disturbances;
  for (int i = 1; i <= kLength; ++i) {
    disturbances.push_back({.weights = {{fmt::format("t{}", i), [&weights_made, i] {
                                           ++weights_made;
                                           return diagonal(1 + static_cast<float>(i) / 1024);
                                         }}}});
  }
  // Only one sample is clipped, and not the first.
  disturbances.push_back({.activations = {{"t7", {kInt8, {1}, {123}}}}});
  const Samples samples = rows({{1, 2}, {0, 0}, {2, 1}, {8, 1}, {3, 3}, {1, 1}});
  const std::vector<double> noises =
      measure_sensitivity(load_runtime({.threads = 1}), chain(kLength), disturbances, *samples);
  for (int i = 1; i <= kLength; ++i) {
    const double expected = i * i / (1024.0 * 1024);
    EXPECT_NEAR(noises[i - 1], expected, expected / 100) << i;
  }
  EXPECT_NEAR(noises.back(), 16.0 / 95, 1e-6);
  // Each weight once per sample in its group and once alone; four more on every sample.
  EXPECT_EQ(weights_made, kLength * 7 + 4 * 6);
  EXPECT_EQ(
      measure_sensitivity(load_runtime({.threads = 3}), chain(kLength), disturbances, *samples),
      noises);
}

}  // namespace
}  // namespace onnxq

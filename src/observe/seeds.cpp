#include "observe/seeds.h"

#include "measure/typical_error.h"
#include "numerics/kernels.h"
#include "observe/gradient_rules.h"
#include "task/padding.h"

namespace onnxq {
namespace {

/// 1 where an element counts, and 0 in padding and where it is a mask value.
Eigen::ArrayXf counted_elements(const Sample& sample, const Tensor& output) {
  Eigen::ArrayXf counts = (array_of(output).abs() < kExtremeMagnitude).cast<float>();
  const std::vector<bool> real = real_positions(sample, output);
  const Eigen::Index width = counts.size() / std::max<Eigen::Index>(std::ssize(real), 1);
  for (Eigen::Index row = 0; row < std::ssize(real); ++row) {
    if (!real[row]) counts.segment(row * width, width).setZero();
  }
  return counts;
}

/// The divergence is e^T (diag(p) - p p^T) e / 2 for each position, and these have that covariance.
Eigen::ArrayXf seed_divergence(const Tensor& logits, Eigen::ArrayXf signs) {
  const Eigen::Index width = logits.shape.back();
  double rows = 0;
  for (Eigen::Index start = 0; start < signs.size(); start += width) {
    auto seed = signs.segment(start, width);
    const auto row = array_of(logits).segment(start, width);
    rows += (seed != 0).any() ? 1 : 0;
    Eigen::ArrayXf probabilities = (row - row.maxCoeff()).exp();
    probabilities /= probabilities.sum();
    seed *= probabilities.sqrt();
    seed -= probabilities * seed.sum();
  }
  return signs / static_cast<float>(std::sqrt(2 * std::max(rows, 1.0)));
}

/// `labels` gives the part of each element, if the output has parts.
Eigen::ArrayXf seed_noise(const Tensor& values, std::span<const float> labels,
                          Eigen::ArrayXf signs) {
  const std::span<const float> signal = values.values<float>();
  const auto part = [&](Eigen::Index i) {
    return labels.empty() ? 0 : static_cast<size_t>(labels[i]);
  };
  std::vector<double> energies(labels.empty() ? 1
                                              : static_cast<size_t>(std::ranges::max(labels)) + 1);
  for (Eigen::Index i = 0; i < signs.size(); ++i) {
    if (signs(i) != 0) energies[part(i)] += static_cast<double>(signal[i]) * signal[i];
  }
  for (double& energy : energies) energy = energy > 0 ? 1 / std::sqrt(energy) : 0;
  for (Eigen::Index i = 0; i < signs.size(); ++i) signs(i) *= static_cast<float>(energies[part(i)]);
  return signs;
}

}  // namespace

Gradients draw_seeds(const Criteria& criteria, TaskName task, const Sample& sample,
                     std::span<const Tensor> outputs, std::mt19937_64& random) {
  Gradients seeds;
  for (size_t i = 0; i < criteria.judged.size(); ++i) {
    const Criterion& criterion = criteria.judged[i];
    if (criterion.is_ignored || !is_floating(outputs[i].type) || outputs[i].size() == 0) continue;
    const Tensor output = convert(outputs[i], DataType::float32);
    Eigen::ArrayXf seed =
        array_of(random_signs(output.shape, 1, random)) * counted_elements(sample, output);
    const std::span<const float> labels =
        criterion.labels ? outputs[*criterion.labels].values<float>() : std::span<const float>();
    if (task == TaskName::language_model && criterion.class_axis == -1) {
      seed = seed_divergence(output, std::move(seed));
    } else if (criterion.holds_probabilities) {
      const Eigen::ArrayXf own =
          seed_noise(output, labels, seed * array_of(random_signs(output.shape, 1, random)));
      seed =
          seed_noise(logits_of(output), labels, std::move(seed)) * array_of(logit_slopes(output)) +
          own;
    } else {
      seed = seed_noise(output, labels, std::move(seed));
    }
    seeds[criterion.tensor] = tensor_of(output.shape, seed);
  }
  return seeds;
}

}  // namespace onnxq

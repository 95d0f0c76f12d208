#include <cmath>
#include <numeric>

#include "equalize/equalize.h"
#include "runtime/sample_loop.h"
#include "runtime/session.h"

namespace onnxq {
namespace {

/// For each tensor, the sum of each channel's magnitudes.
using Magnitudes = std::vector<std::vector<double>>;

Magnitudes measure_magnitudes(const Runtime& runtime, Model model,
                              std::span<const TiedTensor* const> tensors,
                              const SampleSource& samples) {
  std::vector<Probe> probes;
  Magnitudes zeros;
  for (const TiedTensor* tensor : tensors) {
    probes.push_back({tensor->name});
    zeros.emplace_back(tensor->factors.size());
  }
  add_probes(model, probes);
  const Session session(runtime, model);
  Magnitudes totals = zeros;
  for_each_sample(runtime, samples, "calibrating", [&](size_t, const Sample& sample) -> Commit {
    Magnitudes own = zeros;
    session.run(sample, [&](size_t probe, std::span<const Tensor> seen) {
      const std::span<const float> values = seen[0].values<float>();
      std::vector<double>& sums = own[probe];
      for (size_t row = 0; row + sums.size() <= values.size(); row += sums.size()) {
        for (size_t c = 0; c < sums.size(); ++c) sums[c] += std::abs(values[row + c]);
      }
    });
    return [&totals, own = std::move(own)] {
      for (size_t i = 0; i < own.size(); ++i)
        std::ranges::transform(totals[i], own[i], totals[i].begin(), std::plus());
    };
  });
  return totals;
}

}  // namespace

std::vector<float> choose_block_factors(const Runtime& runtime, const Model& model,
                                        const ChannelTies& ties, const SampleSource& samples) {
  std::vector<const TiedTensor*> tensors;
  for (const TiedTensor& tensor : ties.tensors) {
    const auto is_pinned = [&](size_t factor) {
      return ties.pinned[factor] || ties.under_ceiling[factor];
    };
    if (tensor.axis == -1 && !tensor.layers.empty() &&
        std::ranges::none_of(tensor.factors, is_pinned))
      tensors.push_back(&tensor);
  }
  std::vector<float> factors(ties.pinned.size(), 1);
  if (tensors.empty()) return factors;
  const Magnitudes magnitudes = measure_magnitudes(runtime, model, tensors, samples);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::vector<double>& channels = magnitudes[i];
    const double mean = std::accumulate(channels.begin(), channels.end(), 0.0) /
                        static_cast<double>(channels.size());
    // An input that was quiet on these samples may not be on others, so it keeps some precision.
    constexpr double kLeastShare = 0.1;
    for (size_t c = 0; c < channels.size() && std::isnormal(mean); ++c)
      factors[tensors[i]->factors[c]] =
          static_cast<float>(std::sqrt(std::max(channels[c] / mean, kLeastShare)));
  }
  return factors;
}

}  // namespace onnxq

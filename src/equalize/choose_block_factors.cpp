#include <cmath>
#include <numeric>

#include "equalize/equalize.h"
#include "equalize/probe_sums.h"
#include "policy/policy.h"

namespace onnxq {
namespace {

/// The sum of each channel's magnitudes in one tensor.
struct Magnitudes {
  std::vector<double> sums;

  void add(std::span<const float> values) {
    for (size_t row = 0; row + sums.size() <= values.size(); row += sums.size()) {
      for (size_t c = 0; c < sums.size(); ++c) sums[c] += std::abs(values[row + c]);
    }
  }

  Magnitudes& operator+=(const Magnitudes& other) {
    std::ranges::transform(sums, other.sums, sums.begin(), std::plus());
    return *this;
  }
};

std::vector<Magnitudes> measure_magnitudes(const Runtime& runtime, const Model& model,
                                           std::span<const TiedTensor* const> tensors,
                                           const SampleSource& samples) {
  std::vector<Probe> probes;
  std::vector<Magnitudes> zeros;
  for (const TiedTensor* tensor : tensors) {
    probes.push_back({tensor->name});
    zeros.push_back({std::vector<double>(tensor->factors.size())});
  }
  return sum_at_probes(runtime, model, probes, samples, zeros);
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
  const std::vector<Magnitudes> magnitudes = measure_magnitudes(runtime, model, tensors, samples);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::vector<double>& channels = magnitudes[i].sums;
    const double mean = std::accumulate(channels.begin(), channels.end(), 0.0) /
                        static_cast<double>(channels.size());
    for (size_t c = 0; c < channels.size() && std::isnormal(mean); ++c)
      factors[tensors[i]->factors[c]] =
          static_cast<float>(std::sqrt(std::max(channels[c] / mean, kPolicy.least_input_share)));
  }
  return factors;
}

}  // namespace onnxq

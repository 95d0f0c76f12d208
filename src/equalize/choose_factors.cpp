// With r a channel's range and w the size of the weights that read it, t = r^a / w^(1 - a). At a =
// 1 every channel fills the range, which is free for a depthwise reader. At a = 1/2 activations and
// weights share the difficulty evenly (Nagel et al., 2019; Xiao et al., 2023).
#include <cmath>

#include "core/derived.h"
#include "core/disjoint_sets.h"
#include "core/parallel.h"
#include "equalize/equalize.h"
#include "graph/layer.h"
#include "policy/policy.h"

namespace onnxq {
namespace {

/// A layer's weights, reduced to what predicts its noise.
struct Reader {
  struct Kernel {
    size_t out;
    size_t in;
    float largest = 0;
    float energy = 0;
  };
  std::vector<Kernel> kernels;
  size_t out_channels = 0;
  double kernel_size = 0;
  double highest_code = 0;
};

Reader summarize(const Layer& layer, double highest_code) {
  // Some dozens of output channels are a fair sample of a dense layer.
  const size_t stride = layer.groups > 1 ? 1 : std::max<size_t>(layer.out_channels / 48, 1);
  const size_t kernel_size = layer.kernel_size();
  Reader reader{{},
                layer.out_channels,
                static_cast<double>(kernel_size),
                layer.is_depthwise() ? 127 : highest_code};
  const Tensor weight_now = computed(layer.weight);
  const std::span<const float> weights = weight_now.values<float>();
  std::vector<char> sampled(layer.out_channels);
  for (size_t out = 0; out < sampled.size(); out += stride) sampled[out] = 1;
  for_each_kernel(layer, [&](size_t offset, size_t out, size_t in) {
    if (sampled[out] == 0) return;
    Reader::Kernel& kernel = reader.kernels.emplace_back(out, in);
    for (const float weight : weights.subspan(offset, kernel_size)) {
      kernel.largest = std::max(kernel.largest, std::abs(weight));
      kernel.energy += weight * weight;
    }
  });
  return reader;
}

/// Noise over signal at a layer's output when its input's channels are divided by `t`.
double predicted_noise(const Reader& reader, std::span<const Range> channels,
                       std::span<const double> t) {
  // The root mean square of an activation is typically about this share of its channel's range.
  constexpr double kSpread = 0.1;
  double lowest = 0;
  double highest = 0;
  for (size_t c = 0; c < channels.size(); ++c) {
    lowest = std::min(lowest, channels[c].lowest / t[c]);
    highest = std::max(highest, channels[c].highest / t[c]);
  }
  const double step = (highest - lowest) / 255;
  std::vector<double> largest_weight(reader.out_channels);
  std::vector<double> input_power(reader.out_channels);
  double signal = 0;
  double noise = 0;
  for (const Reader::Kernel& kernel : reader.kernels) {
    const double power = std::pow(kSpread * channels[kernel.in].width(), 2);
    const double factor = t[kernel.in];
    signal += kernel.energy * power;
    noise += kernel.energy * std::min(power, step * step * factor * factor / 12);
    largest_weight[kernel.out] = std::max(largest_weight[kernel.out], kernel.largest * factor);
    input_power[kernel.out] += reader.kernel_size * power / (factor * factor);
  }
  for (size_t out = 0; out < reader.out_channels; ++out) {
    noise += input_power[out] * std::pow(largest_weight[out] / reader.highest_code, 2) / 12;
  }
  return signal > 0 ? noise / signal : 0;
}

/// Each channel's share of the widest, given that all must share one zero point.
std::vector<double> relative_ranges(std::span<const Range> channels) {
  double below = 0;
  double live = 0;
  for (const Range range : channels) {
    below += range.width() > 0 ? -range.lowest / range.width() : 0;
    live += range.width() > 0 ? 1 : 0;
  }
  const double zero = std::clamp(below / std::max(live, 1.0), 0.02, 0.98);
  std::vector<double> shares;
  for (const Range range : channels)
    shares.push_back(std::max(range.highest / (1 - zero), -range.lowest / zero));
  const double widest = std::ranges::max(shares);
  for (double& share : shares) share = widest > 0 ? share / widest : 0;
  return shares;
}

/// Tensors that share factors, directly or through others.
class Group {
 public:
  Group(const Model& model, const ChannelTies& ties, const Statistics& statistics,
        const std::vector<const TiedTensor*>& tensors, double highest_code)
      : ties_(ties), highest_code_(highest_code) {
    for (const TiedTensor* tensor : tensors) {
      for (const size_t factor : tensor->factors) demands_[factor];
      const TensorStatistics* seen = lookup(statistics, tensor->name);
      const bool same_axis =
          seen && (seen->channel_axis == tensor->axis || model.rank_of(tensor->name) == 2);
      if (same_axis && seen->channels.size() == tensor->factors.size())
        add(model, *tensor, seen->channels);
    }
  }

  void propose(FactorProposal& proposal) const {
    const double before = noise({});
    for (const double alpha : kPolicy.equalizing_strengths) {
      Factors candidate = factors_for(alpha);
      if (const double left = noise(candidate) / before; left < proposal.noise_left) {
        proposal.noise_left = left;
        proposal.factors = std::move(candidate);
      }
    }
  }

 private:
  using Factors = std::unordered_map<size_t, double>;
  struct Demand {
    double range = 0;
    double weight_energy = 0;
  };
  struct Reading {
    const TiedTensor* tensor;
    std::span<const Range> channels;
    Reader reader;
  };

  void add(const Model& model, const TiedTensor& tensor, std::span<const Range> channels) {
    // Taking the largest share means that no tensor's range grows.
    const std::vector<double> shares = relative_ranges(channels);
    for (size_t c = 0; c < shares.size(); ++c) {
      double& range = demands_[tensor.factors[c]].range;
      range = std::max(range, shares[c]);
    }
    for (const Node* node : tensor.layers) {
      const Reader& reader =
          readings_
              .emplace_back(&tensor, channels, summarize(*as_layer(model, *node), highest_code_))
              .reader;
      double total = 1e-30;
      for (const Reader::Kernel& kernel : reader.kernels) total += kernel.energy;
      for (const Reader::Kernel& kernel : reader.kernels)
        demands_[tensor.factors[kernel.in]].weight_energy += kernel.energy / total;
    }
  }

  Factors factors_for(double alpha) const {
    const auto range_of = [](const Demand& demand) {
      return (demand.range + kPolicy.least_channel_share) / (1 + kPolicy.least_channel_share);
    };
    const double typical_energy = 1.0 / static_cast<double>(demands_.size());
    Factors factors;
    double fullest = 0;
    for (const auto& [factor, demand] : demands_) {
      if (ties_.pinned[factor]) continue;
      const double weight = std::sqrt(demand.weight_energy + 0.01 * typical_energy);
      factors[factor] = std::pow(range_of(demand), alpha) / std::pow(weight, 1 - alpha);
      fullest = std::max(fullest, range_of(demand) / factors[factor]);
    }
    // Now the fullest channel just fills its range, so one that reaches a ceiling has a factor
    // of 1.
    for (auto& [factor, value] : factors)
      value = ties_.under_ceiling[factor] ? std::min(value * fullest, 1.0) : value * fullest;
    return factors;
  }

  double noise(const Factors& factors) const {
    double total = 0;
    for (const Reading& reading : readings_) {
      std::vector<double> t;
      t.reserve(reading.tensor->factors.size());
      for (const size_t factor : reading.tensor->factors)
        t.push_back(factors.contains(factor) ? factors.at(factor) : 1);
      total += predicted_noise(reading.reader, reading.channels, t);
    }
    return total;
  }

  const ChannelTies& ties_;
  std::map<size_t, Demand> demands_;
  std::vector<Reading> readings_;
  double highest_code_;
};

}  // namespace

std::vector<FactorProposal> propose_factors(const Model& model, const ChannelTies& ties,
                                            const Statistics& statistics, double highest_code,
                                            int threads) {
  DisjointSets sets(ties.pinned.size());
  for (const TiedTensor& tensor : ties.tensors) {
    for (const size_t factor : tensor.factors) sets.join(factor, tensor.factors.front());
  }
  std::map<size_t, std::vector<const TiedTensor*>> by_group;
  for (const TiedTensor& tensor : ties.tensors) {
    const auto is_pinned = [&](size_t factor) { return ties.pinned[factor]; };
    if (!std::ranges::all_of(tensor.factors, is_pinned))
      by_group[sets.find(tensor.factors.front())].push_back(&tensor);
  }
  std::vector<FactorProposal> proposals;
  proposals.reserve(by_group.size());
  for (auto& [root, tensors] : by_group) proposals.push_back({std::move(tensors)});
  parallel_for(proposals.size(), threads, [&](size_t i) {
    Group(model, ties, statistics, proposals[i].tensors, highest_code).propose(proposals[i]);
  });
  std::erase_if(proposals, [](const FactorProposal& proposal) { return proposal.factors.empty(); });
  return proposals;
}

std::vector<float> factors_of(const ChannelTies& ties, std::span<const FactorProposal> accepted) {
  std::vector<float> factors(ties.pinned.size(), 1);
  for (const FactorProposal& proposal : accepted) {
    for (const auto& [factor, value] : proposal.factors)
      factors[factor] = static_cast<float>(value);
  }
  return factors;
}

}  // namespace onnxq

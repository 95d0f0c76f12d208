#include <cmath>

#include "core/derived.h"
#include "equalize/equalize.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "policy/policy.h"

namespace onnxq {
namespace {

/// How far each output swings if the inputs swing independently over these ranges, if any.
std::vector<double> output_swings(const Layer& layer, const TensorStatistics* input) {
  const bool knows_inputs = input && input->channels.size() == layer.in_channels;
  const Tensor weight_now = computed(layer.weight);
  const std::span<const float> weights = weight_now.values<float>();
  const size_t kernel_size = layer.kernel_size();
  std::vector<double> swings(layer.out_channels);
  for_each_kernel(layer, [&](size_t offset, size_t out, size_t in) {
    const double width = knows_inputs ? input->channels[in].width() : 1;
    for (const float weight : weights.subspan(offset, kernel_size))
      swings[out] += width * width * weight * weight;
  });
  for (double& swing : swings) swing = std::sqrt(swing);
  return swings;
}

void widen_quiet_channels(TensorStatistics& seen, std::span<const double> swings, double share) {
  std::vector<double> ratios;
  for (size_t c = 0; c < swings.size(); ++c) {
    if (swings[c] > 0 && seen.channels[c].width() > 0)
      ratios.push_back(seen.channels[c].width() / swings[c]);
  }
  if (ratios.empty()) return;
  const auto loud = ratios.begin() + static_cast<ptrdiff_t>(kPolicy.loud_quantile *
                                                            static_cast<double>(ratios.size()));
  std::ranges::nth_element(ratios, loud);
  for (size_t c = 0; c < swings.size(); ++c) {
    const auto part =
        static_cast<float>(std::min(share * *loud * swings[c] / seen.range.width(), 1.0));
    if (part * seen.range.width() > seen.channels[c].width())
      seen.channels[c] =
          join(seen.channels[c], {part * seen.range.lowest, part * seen.range.highest});
  }
}

}  // namespace

Statistics with_headroom(const Model& model, const ChannelTies& ties, Statistics statistics,
                         double share) {
  const Index index(model.graph);
  std::vector<double> by_factor(ties.pinned.size());
  for (const TiedTensor& tensor : ties.tensors) {
    const Node* writer = tensor.through_new_node ? nullptr : index.producer(tensor.name);
    if (const std::optional<Layer> layer = writer ? as_layer(model, *writer) : std::nullopt) {
      const std::vector<double> swings =
          output_swings(*layer, lookup(statistics, writer->input(0)));
      for (size_t c = 0; c < swings.size(); ++c)
        by_factor[tensor.factors[c]] = std::max(by_factor[tensor.factors[c]], swings[c]);
    }
    TensorStatistics* seen = lookup(statistics, tensor.name);
    if (!seen || seen->channels.size() != tensor.factors.size() || !(seen->range.width() > 0))
      continue;
    std::vector<double> swings;
    swings.reserve(tensor.factors.size());
    for (const size_t factor : tensor.factors) swings.push_back(by_factor[factor]);
    widen_quiet_channels(*seen, swings, share);
  }
  return statistics;
}

}  // namespace onnxq

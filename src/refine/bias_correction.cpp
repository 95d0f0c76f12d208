#include "refine/bias_correction.h"

#include "core/resources.h"
#include "emit/emit.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "numerics/kernels.h"
#include "runtime/lockstep.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

/// The constant that is added to a layer's output and to nothing else; "" if there is none.
std::string private_bias(const Model& model, const Index& index, const Node& node,
                         const Layer& layer) {
  std::string name = node.input(2);
  if (const Node* add = index.sole_consumer(node.output());
      node.is("MatMul") && add && add->is("Add")) {
    name = add->input(add->input(0) == node.output() ? 1 : 0);
  }
  const Tensor* bias = model.float_constant(name);
  const bool fits = bias && bias->size() == layer.out_channels &&
                    layout_around(bias->shape, -1).channels == bias->size();
  return fits && index.consumers(name).size() == 1 ? name : "";
}

/// From the statistics rather than the machine, so that the result is the same wherever it fits.
size_t samples_that_fit(const Runtime& runtime, const Statistics& statistics) {
  constexpr uint64_t kBudgetBytes = 768'000'000;
  constexpr uint64_t kLiveTensors = 6;
  uint64_t largest = 1;
  for (const auto& [name, seen] : statistics) largest = std::max(largest, seen.count / seen.runs);
  const uint64_t each = kLiveTensors * largest * sizeof(float);
  const auto wanted = static_cast<int>(std::clamp<uint64_t>(kBudgetBytes / each, 2, 32));
  constexpr uint64_t kStackBytes = 8'000'000;
  const int affordable = affordable_workers(wanted, each + kStackBytes, spare_memory_bytes());
  if (affordable < wanted && runtime.monitor.warning)
    runtime.monitor.warning("memory is short, so biases were corrected on fewer samples");
  return affordable;
}

ChannelMeans channel_means(const Shape& shape, const float* values, int axis, size_t channels,
                           Range window) {
  const AxisLayout layout = layout_around(shape, axis);
  if (layout.channels != channels || layout.outer * layout.inner == 0) return {};
  ChannelMeans means{std::vector<double>(channels), std::vector<double>(channels)};
  add_clamped_sums(values, layout, window.lowest, window.highest, means.values.data(),
                   means.share_unclamped.data());
  for (std::vector<double>* sums : {&means.values, &means.share_unclamped}) {
    for (double& sum : *sums) sum /= static_cast<double>(layout.outer * layout.inner);
  }
  return means;
}

/// The shift that cancels the mean of the samples' errors, shrunk by how much of that could be
/// chance (as in James-Stein). Only the unclamped values follow a shift.
std::vector<float> estimate_shift(std::span<const ChannelMeans> wanted,
                                  std::span<const ChannelMeans> got, size_t channels) {
  std::vector<float> shifts(channels);
  for (size_t c = 0; c < channels; ++c) {
    double count = 0;
    double sum = 0;
    double squares = 0;
    double unclamped = 0;
    for (size_t sample = 0; sample < wanted.size(); ++sample) {
      if (wanted[sample].values.empty() || got[sample].values.empty()) continue;
      const double error = wanted[sample].values[c] - got[sample].values[c];
      count += 1;
      sum += error;
      squares += error * error;
      unclamped += std::max(wanted[sample].share_unclamped[c], got[sample].share_unclamped[c]);
    }
    if (count == 0 || sum == 0) continue;
    const double mean = sum / count;
    const double chance = count > 1 ? (squares - sum * mean) / (count - 1) / count : 0;
    constexpr double kLeastShare = 0.1;  // A rarely active channel gives too little to go by.
    shifts[c] = static_cast<float>(mean * std::max(0.0, 1 - chance / (mean * mean)) /
                                   std::max(unclamped / count, kLeastShare));
  }
  return shifts;
}

/// The range of the layer's output codes, which a Relu after it has cut at zero.
Range window_of(const Plan& plan, const std::string& output) {
  const ActivationPlan* activation = lookup(plan.activations, output);
  return activation ? activation->encoding.range() : Range{-kExtremeMagnitude, kExtremeMagnitude};
}

void add_to_channels(std::span<float> values, AxisLayout layout, std::span<const float> amounts) {
  if (layout.channels != amounts.size()) return;
  float* value = values.data();
  for (size_t block = 0; block < layout.outer; ++block) {
    for (const float amount : amounts) {
      for (size_t i = 0; i < layout.inner; ++i) *value++ += amount;
    }
  }
}

}  // namespace

BiasCorrector::BiasCorrector(const Runtime& runtime, const Model& model, const Plan& plan,
                             const Statistics& statistics, const SampleSource& samples)
    : runtime_(runtime) {
  const Index index(model.graph);
  std::vector<Probe> probes;
  // Only the main graph, where every sample passes each layer exactly once.
  for (const Node& node : model.graph.nodes) {
    const std::optional<Layer> layer = as_layer(model, node);
    // A gate reads an input whose range was cut on purpose, so its mean is meant to differ.
    const std::string bias =
        layer && !layer->is_channel_map() ? private_bias(model, index, node, *layer) : "";
    if (bias.empty()) continue;
    sites_.push_back({node.name, node.output(), bias, layer->channel_axis, layer->out_channels,
                      window_of(plan, node.output())});
    probes.push_back({node.output()});
  }
  if (sites_.empty()) return;
  Model probed = model;
  add_probes(probed, probes);
  const Session session(runtime, probed);
  samples_.resize(std::min(samples.size(), samples_that_fit(runtime, statistics)));
  float_means_.assign(sites_.size(), std::vector<Means>(samples_.size()));
  for (size_t i = 0; i < samples_.size(); ++i)
    samples_[i] = samples.load(i * samples.size() / samples_.size());
  for_each_sample(runtime, *make_samples(samples_), "", [&](size_t i, const Sample& sample) {
    session.run(sample, [&](size_t site, std::span<const Tensor> seen) {
      float_means_[site][i] =
          channel_means(seen[0].shape, seen[0].values<float>().data(), sites_[site].axis,
                        sites_[site].channels, sites_[site].window);
    });
    return Commit{};
  });
}

void BiasCorrector::correct(Draft& draft) const {
  Model simulated = emit_qdq(draft.model, draft.plan);
  NameMap<std::string> outputs;  // The emitter may have renamed them.
  for (const Node& node : simulated.graph.nodes) outputs[node.name] = node.output();
  std::vector<size_t> active;
  std::vector<std::string> tensors;
  for (size_t site = 0; site < sites_.size(); ++site) {
    if (draft.plan.nodes.at(sites_[site].node).constants.empty()) continue;  // Wholly float.
    active.push_back(site);
    tensors.push_back(outputs.at(sites_[site].node));
  }
  if (active.empty()) return;
  add_filters(simulated, tensors);
  const Session session(runtime_, simulated, {.optimization = Optimization::simulate_integers});

  std::vector<Means> means(samples_.size());
  std::vector<std::vector<float>> corrections(sites_.size());
  run_in_lockstep(runtime_, samples_.size(), [&](size_t i, const Meet& meet) {
    session.run(samples_[i], {}, [&](size_t filter, const Shape& shape, std::span<float> values) {
      const size_t number = active[filter];
      const Site& site = sites_[number];
      means[i] = channel_means(shape, values.data(), site.axis, site.channels, site.window);
      meet([&] {
        corrections[number] = estimate_shift(float_means_[number], means, site.channels);
      });
      add_to_channels(values, layout_around(shape, site.axis), corrections[number]);
    });
  });
  for (const size_t site : active) {
    Tensor& bias = draft.model.constants.at(sites_[site].bias);
    std::vector<float>& values = corrections[site];
    for (size_t c = 0; c < values.size(); ++c) values[c] += bias.values<float>()[c];
    bias = make_tensor(bias.shape, std::move(values));
  }
}

}  // namespace onnxq

#include "refine/float_layers.h"

#include <numeric>
#include <set>

#include "analyze/sensitivity.h"
#include "graph/layer.h"
#include "plan/operators.h"

namespace onnxq {
namespace {

using LayerSet = std::set<std::string>;

/// Whether the node runs in integers by its own choice, rather than because its neighbours do.
bool leads(const Draft& draft, const Node& node) {
  const Role role = behavior_of(draft.model, node).role;
  const std::optional<Layer> layer = as_layer(draft.model, node);
  return draft.plan.execution(node) == Execution::integer &&
         (role == Role::layer || role == Role::table) && !(layer && layer->is_channel_map());
}

/// In multiply-adds.
double static_cost(const Draft& draft, const Statistics& statistics, const Node& node) {
  const auto elements = [&](const std::string& name) {
    const ActivationPlan* activation = lookup(draft.plan.activations, name);
    const TensorStatistics* seen = lookup(statistics, name);
    if (!seen && activation) seen = lookup(statistics, activation->owner);
    return seen ? static_cast<double>(seen->count) : 0;
  };
  // Converting, transposing or activating one element takes about as long as this many of them.
  constexpr double kPerElement = 40;
  const double read = elements(node.input(0));
  double written = elements(node.output());
  const std::optional<Layer> layer = as_layer(draft.model, node);
  if (!layer) return kPerElement * (read + written) + 1;
  const auto outputs = static_cast<double>(layer->out_channels);
  if (written == 0) written = read / static_cast<double>(layer->in_channels) * outputs;
  return written * static_cast<double>(layer->weight.size()) / outputs +
         kPerElement * (read + written) + 1;
}

/// A place where a tensor is rounded, and the layers that keep it so.
struct Rounding {
  std::string tensor;
  std::string cause;  ///< The nearest integer layer before it, or else the one it is quantized for.
  bool is_forced = false;
  LayerSet readers;
};

std::vector<Rounding> find_roundings(const Draft& draft) {
  std::vector<Rounding> roundings;
  NameMap<size_t> rounded_at;
  for_each_node(draft.model.graph, [&](const Node& node) {
    if (draft.plan.execution(node) == Execution::floating) return;
    const Behavior behavior = behavior_of(draft.model, node);
    const bool is_leader = leads(draft, node);
    std::vector<size_t> inputs;
    std::string cause = is_leader ? node.name : "";
    for (const size_t slot : behavior.data) {
      if (!draft.plan.activations.contains(node.input(slot))) continue;
      const auto [entry, is_new] = rounded_at.emplace(node.input(slot), roundings.size());
      if (is_new) roundings.push_back({node.input(slot)});
      inputs.push_back(entry->second);
      if (is_leader) roundings[entry->second].readers.insert(node.name);
    }
    std::ranges::sort(inputs, std::greater());
    for (const size_t input : inputs) cause = cause.empty() ? roundings[input].cause : cause;
    for (const size_t input : inputs) {
      if (!is_leader && roundings[input].cause.empty()) roundings[input].cause = cause;
    }
    const bool shares = behavior.role == Role::movement || behavior.role == Role::clamp ||
                        behavior.role == Role::rescale ||
                        draft.plan.execution(node) == Execution::reread;
    for (const std::string& name : node.outputs) {
      if (!draft.plan.activations.contains(name)) continue;
      rounded_at[name] = shares ? inputs.front() : roundings.size();
      if (!shares) roundings.push_back({name, cause, is_leader && behavior.needs_output_codes});
    }
  });
  return roundings;
}

}  // namespace

std::vector<std::pair<std::string, double>> time_shares(const Draft& draft,
                                                        const Statistics& statistics) {
  std::vector<std::pair<std::string, double>> shares;
  double total = 0;
  for_each_node(draft.model.graph, [&](const Node& node) {
    if (leads(draft, node))
      total += shares.emplace_back(node.name, static_cost(draft, statistics, node)).second;
  });
  for (auto& [name, share] : shares) share /= total;
  return shares;
}

Remedies rank_remedies(const Runtime& runtime, const Model& model, const Draft& draft,
                       const Statistics& statistics, const SampleSource& samples) {
  std::map<LayerSet, Disturbance> by_layers;
  for (Rounding& rounding : find_roundings(draft)) {
    LayerSet& layers = rounding.readers;
    if ((layers.empty() || rounding.is_forced) && !rounding.cause.empty())
      layers.insert(rounding.cause);
    if (!layers.empty())
      by_layers[layers].activations.emplace_back(
          rounding.tensor, draft.plan.activations.at(rounding.tensor).encoding);
  }
  std::vector<std::string> weighted;
  std::vector<Disturbance> disturbances;
  for_each_node(draft.model.graph, [&](const Node& node) {
    const std::map<size_t, Encoding>& encodings = draft.plan.nodes.at(node.name).constants;
    if (leads(draft, node)) by_layers[{node.name}];
    if (encodings.empty() || !(is_weighted(node) || node.is("Gather"))) return;
    weighted.push_back(node.name);
    Disturbance& disturbance = disturbances.emplace_back();
    const Encoding* encoding = lookup(encodings, 1);
    if (!encoding) return;
    const Tensor& weight = *draft.model.constant(node.input(1));
    disturbance.weights.emplace_back(node.name, [&weight, encoding] {
      return dequantize(quantize(weight, *encoding), *encoding);
    });
  });
  for (auto& [layers, disturbance] : by_layers) disturbances.push_back(std::move(disturbance));
  const std::vector<double> noise = measure_sensitivity(runtime, model, disturbances, samples);
  const double total = std::accumulate(noise.begin(), noise.end(), 1e-30);

  NameMap<double> weight_noise;
  for (size_t i = 0; i < weighted.size(); ++i) weight_noise[weighted[i]] = noise[i];
  Remedies remedies{.weights = weighted};
  std::ranges::stable_sort(remedies.weights, std::greater(),
                           [&](const std::string& name) { return weight_noise[name]; });
  const std::vector<std::pair<std::string, double>> in_order = time_shares(draft, statistics);
  const NameMap<double> times(in_order.begin(), in_order.end());
  size_t position = weighted.size();
  for (const auto& [layers, moved] : by_layers) {
    Remedy& remedy = remedies.ranked.emplace_back(std::vector(layers.begin(), layers.end()),
                                                  noise[position++] / total);
    // In float a weight gets its eighth bit back, which takes away three quarters of its noise.
    if (layers.size() == 1) remedy.noise_share += 0.75 * weight_noise[*layers.begin()] / total;
    for (const std::string& name : layers) remedy.time_share += times.at(name);
  }
  // Even the smallest layer costs two conversions and a place in the summary.
  const double overhead = 0.2 / static_cast<double>(std::max<size_t>(times.size(), 1));
  std::ranges::stable_sort(remedies.ranked, std::greater(), [&](const Remedy& remedy) {
    return remedy.noise_share / (remedy.time_share + overhead);
  });
  return remedies;
}

}  // namespace onnxq

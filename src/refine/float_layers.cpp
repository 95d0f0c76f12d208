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
  const Execution execution = draft.plan.execution(node);
  return execution == Execution::dynamic ||
         (execution == Execution::integer && (role == Role::layer || role == Role::table) &&
          !(layer && layer->is_channel_map()));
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
    for (const size_t slot : draft.plan.of(node).coded_inputs) {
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
    const bool shares =
        !inputs.empty() && (behavior.role == Role::movement || behavior.role == Role::clamp ||
                            draft.plan.execution(node) == Execution::reread);
    for (const std::string& name : node.outputs) {
      if (!draft.plan.activations.contains(name)) continue;
      rounded_at[name] = shares ? inputs.front() : roundings.size();
      if (!shares) roundings.push_back({name, cause, is_leader && behavior.needs_output_codes});
    }
  });
  return roundings;
}

/// One source of noise, and the layers that must go to float to be rid of it.
struct Suspect {
  LayerSet layers;
  Disturbance disturbance;
  bool is_weight = false;
};

/// In graph order.
std::vector<Suspect> list_suspects(const Draft& draft) {
  NameMap<std::map<LayerSet, Disturbance>> by_first_layer;
  for (Rounding& rounding : find_roundings(draft)) {
    LayerSet& layers = rounding.readers;
    if ((layers.empty() || rounding.is_forced) && !rounding.cause.empty())
      layers.insert(rounding.cause);
    if (layers.empty()) continue;
    by_first_layer[*layers.begin()][layers].activations.emplace_back(
        rounding.tensor, draft.plan.activations.at(rounding.tensor).encoding);
  }
  std::vector<Suspect> suspects;
  for_each_node(draft.model.graph, [&](const Node& node) {
    for (auto& [layers, disturbance] : by_first_layer[node.name])
      suspects.push_back({layers, std::move(disturbance)});
    const std::map<size_t, Encoding>& encodings = draft.plan.of(node).constants;
    const std::optional<Layer> layer = as_layer(draft.model, node);
    if (encodings.empty() ||
        !(has_weights(node) || node.is("Gather") ||
          draft.plan.execution(node) == Execution::floating) ||
        (layer && layer->is_channel_map()))
      return;
    Suspect& suspect = suspects.emplace_back(LayerSet{node.name}, Disturbance(), true);
    if (const Encoding* encoding = lookup(encodings, 1); encoding && is_weighted(node)) {
      const Tensor* weight = draft.model.constant(node.input(1));
      suspect.disturbance.weights.emplace_back(
          node.name, [=] { return dequantize(quantize(*weight, *encoding), *encoding); });
    }
  });
  return suspects;
}

/// Measures stretches of the graph, then the members of the two that stand out most, if any does.
/// The others get an even share of their stretch's noise. So the runs hardly grow with depth.
std::vector<double> find_hot_spots(const Runtime& runtime, const Model& model,
                                   std::span<const Disturbance> all, const SampleSource& samples) {
  constexpr size_t kStretches = 12;
  constexpr double kStandsOut = 0.25;
  if (all.size() <= 2 * kStretches) return measure_sensitivity(runtime, model, all, samples);
  const auto stretch_of = [&](size_t i) { return i * kStretches / all.size(); };
  std::vector<Disturbance> stretches(kStretches);
  for (size_t i = 0; i < all.size(); ++i) {
    stretches[stretch_of(i)].activations.append_range(all[i].activations);
    stretches[stretch_of(i)].weights.append_range(all[i].weights);
  }
  const std::vector<double> by_stretch = measure_sensitivity(runtime, model, stretches, samples);
  std::vector<double> sorted = by_stretch;
  std::ranges::sort(sorted, std::greater());
  const double threshold =
      std::max(sorted[1], kStandsOut * std::accumulate(sorted.begin(), sorted.end(), 1e-30));
  std::vector<double> noise(all.size());
  std::vector<size_t> positions;
  std::vector<Disturbance> members;
  for (size_t i = 0; i < all.size(); ++i) {
    noise[i] = by_stretch[stretch_of(i)] * kStretches / static_cast<double>(all.size());
    if (by_stretch[stretch_of(i)] < threshold) continue;
    positions.push_back(i);
    members.push_back(all[i]);
  }
  const std::vector<double> measured = measure_sensitivity(runtime, model, members, samples);
  for (size_t i = 0; i < positions.size(); ++i) noise[positions[i]] = measured[i];
  return noise;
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

std::vector<std::string> thin_stem(const Draft& draft, const Statistics& statistics) {
  constexpr size_t kMostLayers = 3;
  constexpr size_t kMostProducts = 27;  // For each output: a 3x3 window of RGB.
  constexpr double kMostTime = 0.15;
  std::vector<std::string> stem;
  double time = 0;
  for (const auto& [name, share] : time_shares(draft, statistics)) {
    const auto node = std::ranges::find(draft.model.graph.nodes, name, &Node::name);
    const std::optional<Layer> layer =
        node == draft.model.graph.nodes.end() ? std::nullopt : as_layer(draft.model, *node);
    time += share;
    if (!layer || layer->weight.size() > kMostProducts * layer->out_channels || time > kMostTime ||
        stem.size() == kMostLayers)
      break;
    stem.push_back(name);
  }
  return stem;
}

Remedies rank_remedies(const Runtime& runtime, const Model& model, const Draft& draft,
                       const Statistics& statistics, const SampleSource& samples, Search search) {
  const std::vector<Suspect> suspects = list_suspects(draft);
  std::vector<Disturbance> disturbances;
  disturbances.reserve(suspects.size());
  for (const Suspect& suspect : suspects) disturbances.push_back(suspect.disturbance);
  const std::vector<double> noise = search == Search::every_layer
                                        ? measure_sensitivity(runtime, model, disturbances, samples)
                                        : find_hot_spots(runtime, model, disturbances, samples);
  const double total = std::accumulate(noise.begin(), noise.end(), 1e-30);

  const std::vector<std::pair<std::string, double>> in_order = time_shares(draft, statistics);
  const NameMap<double> times(in_order.begin(), in_order.end());
  std::map<LayerSet, double> noise_shares;
  for (const auto& [name, share] : in_order) noise_shares[{name}] = 0;
  Remedies remedies;
  NameMap<double> weight_noise;
  for (size_t i = 0; i < suspects.size(); ++i) {
    const Suspect& suspect = suspects[i];
    if (suspect.is_weight)
      weight_noise[remedies.weights.emplace_back(*suspect.layers.begin())] = noise[i];
    // In float a weight gets its eighth bit back, which takes away three quarters of its noise.
    if (times.contains(*suspect.layers.begin()))
      noise_shares[suspect.layers] += (suspect.is_weight ? 0.75 : 1) * noise[i] / total;
  }
  std::ranges::stable_sort(remedies.weights, std::greater(),
                           [&](const std::string& name) { return weight_noise[name]; });
  for (const auto& [layers, share] : noise_shares) {
    Remedy& remedy = remedies.ranked.emplace_back(std::vector(layers.begin(), layers.end()), share);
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

#include "search/noise.h"

#include <numeric>

#include "analyze/sensitivity.h"
#include "graph/layer.h"
#include "plan/operators.h"
#include "search/workload.h"

namespace onnxq {
namespace {

/// One for each rounding, in graph order.
std::vector<Disturbance> activation_disturbances(const Draft& draft) {
  const NameMap<std::string> sources = rounded_as(draft);
  std::vector<Disturbance> disturbances;
  NameSet listed;
  for_each_node(draft.model.graph, [&](const Node& node) {
    for (const std::string& name : coded_tensors(draft.plan, node)) {
      if (sources.at(name) == name && listed.insert(name).second)
        disturbances.push_back({.activations = {{name, draft.plan.activations.at(name).encoding}}});
    }
  });
  return disturbances;
}

Noise as_shares(std::span<const Disturbance> disturbances, const std::vector<double>& powers) {
  const double total = std::accumulate(powers.begin(), powers.end(), 1e-30);
  Noise noise;
  for (size_t i = 0; i < disturbances.size(); ++i) {
    // An error that is not a number outweighs all others.
    const double share = std::isfinite(total)       ? powers[i] / total
                         : std::isfinite(powers[i]) ? 0
                                                    : 1;
    for (const auto& [tensor, encoding] : disturbances[i].activations)
      noise.activations[tensor] = share;
    for (const auto& [node, make] : disturbances[i].weights) noise.weights[node] = share;
  }
  return noise;
}

}  // namespace

NameMap<std::string> rounded_as(const Draft& draft) {
  NameMap<std::string> sources;
  for_each_node(draft.model.graph, [&](const Node& node) {
    const NodePlan& decision = draft.plan.of(node);
    const Role role = behavior_of(draft.model, node).role;
    const bool keeps_codes =
        decision.execution == Execution::reread || role == Role::movement || role == Role::clamp;
    for (const std::string& name : coded_tensors(draft.plan, node)) sources.try_emplace(name, name);
    if (!keeps_codes || !decision.writes_codes || decision.coded_inputs.empty()) return;
    const std::string* source = lookup(sources, node.input(decision.coded_inputs.front()));
    for (const std::string& name : node.outputs) {
      if (source && sources.contains(name)) sources[name] = *source;
    }
  });
  return sources;
}

Noise find_hot_spots(const Runtime& runtime, const Model& model, const Draft& draft,
                     const SampleSource& samples) {
  constexpr size_t kStretches = 12;
  constexpr double kStandsOut = 0.2;
  const std::vector<Disturbance> all = activation_disturbances(draft);
  if (all.size() <= 2 * kStretches)
    return as_shares(all, measure_sensitivity(runtime, model, all, samples));
  // Stretches of the graph are measured whole, and then the members of the two that stand out most,
  // if any does. The others get an even share of their stretch's noise.
  const auto stretch_of = [&](size_t i) { return i * kStretches / all.size(); };
  std::vector<Disturbance> stretches(kStretches);
  for (size_t i = 0; i < all.size(); ++i)
    stretches[stretch_of(i)].activations.append_range(all[i].activations);
  const std::vector<double> by_stretch = measure_sensitivity(runtime, model, stretches, samples);
  std::vector<double> sorted = by_stretch;
  std::ranges::sort(sorted, std::greater());
  const double threshold =
      std::max(sorted[1], kStandsOut * std::accumulate(sorted.begin(), sorted.end(), 1e-30));
  std::vector<double> powers(all.size());
  std::vector<size_t> positions;
  std::vector<Disturbance> members;
  for (size_t i = 0; i < all.size(); ++i) {
    powers[i] = by_stretch[stretch_of(i)] * kStretches / static_cast<double>(all.size());
    if (by_stretch[stretch_of(i)] < threshold) continue;
    positions.push_back(i);
    members.push_back(all[i]);
  }
  const std::vector<double> measured = measure_sensitivity(runtime, model, members, samples);
  for (size_t i = 0; i < positions.size(); ++i) powers[positions[i]] = measured[i];
  return as_shares(all, powers);
}

Noise measure_noise(const Runtime& runtime, const Model& model, const Draft& draft,
                    const SampleSource& samples) {
  std::vector<Disturbance> all = activation_disturbances(draft);
  for_each_node(model.graph, [&](const Node& node) {
    const Encoding* encoding =
        is_weighted(node) ? lookup(draft.plan.of(node).constants, 1) : nullptr;
    if (!encoding) return;
    const Tensor* weight = model.constant(node.input(1));
    all.push_back({.weights = {{node.name, [=] {
                                  return dequantize(quantize(*weight, *encoding), *encoding);
                                }}}});
  });
  return as_shares(all, measure_sensitivity(runtime, model, all, samples));
}

}  // namespace onnxq

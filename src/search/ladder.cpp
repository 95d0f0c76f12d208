#include "search/ladder.h"

#include <ranges>

#include "graph/layer.h"
#include "plan/operators.h"

namespace onnxq {
namespace {

constexpr const char* kForAccuracy = "the accuracy budget needs it";

bool has_four_bit_blocks(const NodePlan& decision) {
  const Encoding* weight = lookup(decision.constants, 1);
  return weight && weight->block_size != 0 && bit_width(weight->codes.type) == 4;
}

/// The nodes with quantized weights, by falling noise for each weight that they hold.
std::vector<const Node*> by_noise_for_size(const Draft& draft, const Noise& noise) {
  std::vector<const Node*> nodes;
  NameMap<double> ratios;
  for_each_node(draft.model.graph, [&](const Node& node) {
    const NodePlan& decision = draft.plan.of(node);
    const std::optional<Layer> layer = as_layer(draft.model, node);
    const bool holds =
        has_weights(node) || node.is("Gather") || decision.execution == Execution::floating;
    if (decision.constants.empty() || !holds || (layer && layer->is_channel_map())) return;
    nodes.push_back(&node);
    const double* share = lookup(noise.weights, node.name);
    ratios[node.name] = share && layer ? *share / static_cast<double>(layer->weight.size()) : 0;
  });
  std::ranges::stable_sort(nodes, std::greater(),
                           [&](const Node* node) { return ratios[node->name]; });
  return nodes;
}

/// From a hundredth of the model's time for all of the noise, to some ten thousand times.
std::vector<double> rising_prices(const Draft& draft, const Workload& workload) {
  constexpr size_t kPrices = 140;
  std::vector<double> prices{0.01 * estimate_time(draft.model, draft.plan, workload)};
  while (prices.size() < kPrices) prices.push_back(prices.back() * 1.1);
  return prices;
}

/// Each rise in the price of noise that takes further layers out of the integers is a rung.
Ladder ladder_out_of_integers(const Draft& draft, const Workload& workload, const Noise& noise) {
  Ladder ladder;
  NameSet taken;
  const auto add_rung = [&](const std::vector<std::string>& layers) {
    Assignments rung;
    for (const std::string& name : layers) {
      if (taken.insert(name).second) rung[name] = {Form::stored, kForAccuracy};
    }
    if (!rung.empty()) ladder.push_back(std::move(rung));
  };
  for (const double price : rising_prices(draft, workload))
    add_rung(layers_to_float(draft, workload, noise, price));
  // Those whose noise could not be measured, as in subgraphs.
  for_each_node(draft.model.graph, [&](const Node& node) {
    const std::optional<Layer> layer = as_layer(draft.model, node);
    if (has_weights(node) && draft.plan.execution(node) != Execution::floating &&
        !(layer && layer->is_channel_map()))
      add_rung({node.name});
  });
  return ladder;
}

}  // namespace

Ladder ladder_to_width(const Draft& draft, const Workload& workload, const Noise& noise) {
  Ladder ladder(1);
  NameSet taken;
  const auto widen = [&](const Node& node) {
    if (taken.insert(node.name).second) ladder.back()[node.name] = {Form::wide};
  };
  for (const double price : rising_prices(draft, workload)) {
    for (const Node* node : nodes_to_spare(draft, workload, noise, price)) widen(*node);
    if (!ladder.back().empty()) ladder.emplace_back();
  }
  for_each_node(draft.model.graph, widen);
  return ladder;
}

Ladder ladder_to_accuracy(const Draft& draft, const Workload& workload, const Noise& noise) {
  Ladder ladder = ladder_out_of_integers(draft, workload, noise);
  const std::vector<const Node*> nodes = by_noise_for_size(draft, noise);
  for (const Node* node : nodes) {
    if (has_four_bit_blocks(draft.plan.of(*node)))
      ladder.push_back({{node->name, {Form::blocks8, kForAccuracy}}});
  }
  for (const Node* node : nodes) ladder.push_back({{node->name, {Form::floating, kForAccuracy}}});
  // A model with no quantized weight is not what was asked for.
  if (!nodes.empty()) ladder.pop_back();
  return ladder;
}

Ladder ladder_to_size(const Draft& smallest, const Noise& noise) {
  Ladder ladder;
  for (const Node* node : by_noise_for_size(smallest, noise) | std::views::reverse) {
    if (has_four_bit_blocks(smallest.plan.of(*node)))
      ladder.push_back({{node->name, {Form::blocks4, "--max-size needs 4-bit weights there"}}});
  }
  return ladder;
}

Assignments climb(Assignments start, std::span<const Assignments> rungs) {
  for (const Assignments& rung : rungs) {
    for (const auto& [name, assignment] : rung) {
      Assignment& current = start[name];
      if (current.reason != kAssignedByUser) current = assignment;
    }
  }
  return start;
}

}  // namespace onnxq

// A node's form cannot be chosen alone, since each border between float and integers costs a
// conversion. But every cost is a charge on one side of a yes-or-no choice, or a rule that one
// choice implies another. The cheapest set of such choices is a minimum cut (Picard, 1976).
#include "search/allocate.h"

// GCC takes the optional inside Boost's edge iterator for uninitialized.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/boykov_kolmogorov_max_flow.hpp>
#pragma GCC diagnostic pop

#include "graph/layer.h"
#include "plan/operators.h"

namespace onnxq {
namespace {

/// Yes-or-no choices. Those on the source's side of the cut are yes.
class Choices {
 public:
  size_t add(double cost_of_yes, double cost_of_no) {
    const size_t choice = boost::add_vertex(network_);
    connect(choice, kSink, cost_of_yes);
    connect(kSource, choice, cost_of_no);
    return choice;
  }

  void require(size_t if_yes, size_t then_yes) { connect(if_yes, then_yes, kForbidden); }

  /// A tie goes to yes.
  std::vector<bool> cheapest() {
    std::vector<boost::default_color_type> sides(boost::num_vertices(network_));
    const auto numbers = boost::get(boost::vertex_index, network_);
    boost::boykov_kolmogorov_max_flow(
        network_, boost::get(&Arc::capacity, network_), boost::get(&Arc::residual, network_),
        boost::get(&Arc::reverse, network_),
        boost::make_iterator_property_map(sides.begin(), numbers), numbers, kSource, kSink);
    std::vector<bool> answers;
    answers.reserve(sides.size());
    for (const auto side : sides) answers.push_back(side != boost::white_color);
    return answers;
  }

 private:
  static constexpr size_t kSource = 0;
  static constexpr size_t kSink = 1;
  static constexpr int64_t kForbidden = int64_t{1} << 61;

  /// Whole numbers keep the flow exact.
  struct Arc {
    int64_t capacity = 0;
    int64_t residual = 0;
    boost::adjacency_list_traits<boost::vecS, boost::vecS, boost::directedS>::edge_descriptor
        reverse;
  };

  void connect(size_t from, size_t to, double nanoseconds) {
    constexpr double kMostCost = 1e14;
    connect(from, to, static_cast<int64_t>(std::llround(std::min(nanoseconds, kMostCost))));
  }

  void connect(size_t from, size_t to, int64_t capacity) {
    const auto forward = boost::add_edge(from, to, {capacity}, network_).first;
    const auto backward = boost::add_edge(to, from, {0, 0, forward}, network_).first;
    network_[forward].reverse = backward;
  }

  boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, boost::no_property, Arc>
      network_{2};
};

double amount_of(const NameMap<double>& amounts, const std::string& name) {
  const double* amount = lookup(amounts, name);
  return amount ? *amount : 0;
}

/// The coded tensors that also exist in float, whatever is chosen.
NameSet always_in_float(const Draft& draft) {
  NameSet tensors;
  for (const Port& port : draft.model.graph.inputs) tensors.insert(port.name);
  for (const Port& port : draft.model.graph.outputs) tensors.insert(port.name);
  for_each_node(draft.model.graph, [&](const Node& node) {
    if (draft.plan.execution(node) == Execution::floating && reads_values(node))
      tensors.insert_range(node.inputs);
    if (!draft.plan.of(node).writes_codes) tensors.insert_range(node.outputs);
  });
  return tensors;
}

}  // namespace

std::vector<const Node*> nodes_to_spare(const Draft& draft, const Workload& workload,
                                        const Noise& noise, double price) {
  const NameSet in_float = always_in_float(draft);
  const NameMap<std::string> sources = rounded_as(draft);
  Choices choices;
  NameMap<size_t> is_rounded;
  NameMap<size_t> has_codes;
  NameMap<size_t> has_only_codes;
  // A tensor is converted if it exists both ways. Charging each way by itself comes to the same,
  // since it always exists in at least one.
  const auto join_tensor = [&](size_t node, const std::string& name) {
    const std::string& source = sources.at(name);
    if (!is_rounded.contains(source))
      is_rounded[source] = choices.add(price * amount_of(noise.activations, source), 0);
    if (!has_codes.contains(name)) {
      const double conversion = amount_of(workload.conversions, name);
      has_codes[name] = choices.add(conversion, 0);
      choices.require(has_codes[name], is_rounded[source]);
      if (!in_float.contains(name)) has_only_codes[name] = choices.add(0, conversion);
    }
    choices.require(node, has_codes[name]);
    if (!in_float.contains(name)) choices.require(has_only_codes[name], node);
  };
  std::vector<std::pair<const Node*, size_t>> candidates;
  for_each_node(draft.model.graph, [&](const Node& node) {
    const Execution execution = draft.plan.execution(node);
    if (execution == Execution::floating) return;
    const NodeTime& time = workload.nodes.at(node.name);
    const bool is_gone = execution == Execution::folded || execution == Execution::reread;
    // In float a weight gets its eighth bit back, which takes away three quarters of its noise.
    const double own_noise = 0.75 * amount_of(noise.weights, node.name);
    const size_t in_integers =
        choices.add((is_gone ? 0 : time.in_integers) + price * own_noise, time.in_float);
    for (const std::string& name : coded_tensors(draft.plan, node)) join_tensor(in_integers, name);
    candidates.emplace_back(&node, in_integers);
  });
  const std::vector<bool> answers = choices.cheapest();
  std::vector<const Node*> spared;
  for (const auto& [node, choice] : candidates) {
    if (!answers[choice]) spared.push_back(node);
  }
  return spared;
}

std::vector<std::string> layers_to_float(const Draft& draft, const Workload& workload,
                                         const Noise& noise, double price) {
  std::vector<std::string> names;
  for (const Node* node : nodes_to_spare(draft, workload, noise, price)) {
    // Other nodes, and Convs that stand for a factor by channel, follow the layers around them.
    const std::optional<Layer> layer = as_layer(draft.model, *node);
    if (has_weights(*node) && !(layer && layer->is_channel_map())) names.push_back(node->name);
  }
  return names;
}

}  // namespace onnxq

#include "search/workload.h"

#include <numeric>

#include "graph/index.h"
#include "graph/layer.h"
#include "plan/operators.h"

namespace onnxq {
namespace {

double product_of(const std::vector<int64_t>& factors) {
  return std::accumulate(factors.begin(), factors.end(), 1.0, std::multiplies());
}

/// MLAS's fast integer Conv takes inputs in fours and outputs in eights, and its depthwise one
/// channels in sixteens (core/mlas/lib/convsym.cpp).
Work work_of_layer(const Node& node, const Layer& layer) {
  if (!node.is("Conv")) return Work::dense;
  if (layer.is_depthwise())
    return layer.in_channels % 16 == 0 ? Work::depthwise : Work::depthwise_unaligned;
  if (layer.in_channels < 4) return Work::stem;
  const bool is_aligned = layer.groups == 1 && layer.in_channels % 4 == 0 &&
                          layer.out_channels % 8 == 0 && layer.out_channels >= 16;
  return is_aligned ? Work::dense : Work::dense_unaligned;
}

class Estimator {
 public:
  Estimator(const Model& model, const Statistics& statistics, const Costs& costs)
      : model_(model), index_(model.graph), statistics_(statistics), costs_(costs) {}

  Workload estimate() && {
    for (const Port& port : model_.graph.inputs) set_size(port.name, 0);
    for (const Node* node : index_.nodes()) {
      for (const std::string& name : node->outputs) set_size(name, guess_size(*node));
      workload_.nodes[node->name] = time_of(*node);
    }
    return std::move(workload_);
  }

 private:
  double size_of(const std::string& tensor) const {
    const double* size = lookup(sizes_, tensor);
    return size ? *size : 0;
  }

  void set_size(const std::string& tensor, double guess) {
    const ValueType& type = model_.type_of(tensor);
    if (type.element != DataType::float32 && type.element != DataType::undefined) return;
    const TensorStatistics* seen = lookup(statistics_, tensor);
    const std::optional<size_t> declared = type.shape.and_then(checked_size);
    const double size = sizes_[tensor] =
        seen       ? static_cast<double>(seen->count) / static_cast<double>(seen->runs)
        : declared ? static_cast<double>(*declared)
                   : guess;
    workload_.conversions[tensor] = costs_.of(Work::conversion).in_integers.of(0, size);
  }

  double largest_input(const Node& node) const {
    double largest = 0;
    for (const std::string& name : node.inputs) largest = std::max(largest, size_of(name));
    return largest;
  }

  double guess_size(const Node& node) const {
    const double strides = product_of(node.attribute("strides", std::vector<int64_t>()));
    const double size = node.is("ConvTranspose") ? largest_input(node) * strides
                                                 : largest_input(node) / std::max(strides, 1.0);
    const std::optional<Layer> layer = as_layer(model_, node);
    return layer ? size * static_cast<double>(layer->out_channels) /
                       static_cast<double>(layer->in_channels)
                 : size;
  }

  double products_of(const Node& node) const {
    if (const std::optional<Layer> layer = as_layer(model_, node)) {
      const auto weights = static_cast<double>(layer->weight.size());
      return node.is("ConvTranspose")
                 ? size_of(node.input(0)) * weights / static_cast<double>(layer->in_channels)
                 : size_of(node.output()) * weights / static_cast<double>(layer->out_channels);
    }
    const TensorStatistics* result = node.is("Conv") ? lookup(statistics_, node.output()) : nullptr;
    if (result && !result->channels.empty())
      return size_of(node.output()) * size_of(node.input(1)) /
             static_cast<double>(result->channels.size());
    constexpr size_t kUsualWidth = 64;
    const TensorStatistics* left = lookup(statistics_, node.input(0));
    return size_of(node.output()) * static_cast<double>(left && !left->channels.empty()
                                                            ? left->channels.size()
                                                            : kUsualWidth);
  }

  /// A float Conv adds a skip connection and applies a simple activation as it writes its output.
  bool joins_float_conv(const Node& node) const {
    if (!node.is_any({"Add", "Clip", "HardSigmoid", "LeakyRelu", "Relu"})) return false;
    return std::ranges::any_of(node.inputs, [&](const std::string& name) {
      const Node* before = index_.sole_consumer(name) ? index_.producer(name) : nullptr;
      return before && (before->is("Conv") ||
                        (before->is("Add") && !node.is("Add") && joins_float_conv(*before)));
    });
  }

  Work work_of(const Node& node) const {
    if (const std::optional<Layer> layer = as_layer(model_, node))
      return work_of_layer(node, *layer);
    if (is_weighted(node)) return node.is("Conv") ? Work::dense_unaligned : Work::dense;
    if (node.is_any({"AveragePool", "MaxPool"})) return Work::pool;
    if (node.is_any({"GlobalAveragePool", "ReduceMean"})) return Work::broadcast;
    const auto is_swish = [&](const std::string& name) {
      const Node* gate = index_.producer(name);
      const Node* product = index_.sole_consumer(name);
      return gate && gate->is("Sigmoid") && product && product->is("Mul") &&
             std::ranges::contains(product->inputs, gate->input(0));
    };
    if (is_swish(node.output()) || std::ranges::any_of(node.inputs, is_swish)) return Work::swish;
    if (node.is_any({"Add", "Clip", "Div", "Mul", "Relu", "Sub"})) {
      const auto [smaller, larger] = std::minmax({size_of(node.input(0)), size_of(node.input(1))});
      if (smaller > 0 && smaller < larger) return Work::broadcast;
      return node.is("Mul") ? Work::multiply : Work::binary;
    }
    return node.is("Concat") || behavior_of(model_, node).role == Role::movement ? Work::copy
                                                                                 : Work::function;
  }

  NodeTime time_of(const Node& node) const {
    if (!reads_values(node) || node.is_any({"Flatten", "Reshape", "Squeeze", "Unsqueeze"}))
      return {};
    const Work work = work_of(node);
    const bool counts_output =
        is_weighted(node) || work == Work::pool || (work == Work::copy && !node.is("Split"));
    const double elements =
        std::max(size_of(node.output()), counts_output ? 0 : largest_input(node));
    if (elements == 0) return {};
    const double products = is_weighted(node) ? products_of(node) : 0;
    const WorkCost& cost = costs_.of(work);
    return {joins_float_conv(node) ? 0 : cost.in_float.of(products, elements),
            cost.in_integers.of(products, elements)};
  }

  const Model& model_;
  Index index_;
  const Statistics& statistics_;
  const Costs& costs_;
  NameMap<double> sizes_;  // In elements, of float activations.
  Workload workload_;
};

}  // namespace

bool reads_values(const Node& node) { return !node.is_any({"Shape", "Size"}); }

std::vector<std::string> coded_tensors(const Plan& plan, const Node& node) {
  const NodePlan& decision = plan.of(node);
  std::vector<std::string> tensors;
  if (decision.writes_codes) tensors = node.outputs;
  for (const size_t slot : decision.coded_inputs) tensors.push_back(node.input(slot));
  std::erase_if(tensors, [&](const std::string& name) { return !plan.activations.contains(name); });
  return tensors;
}

Workload estimate_workload(const Model& model, const Statistics& statistics, const Costs& costs) {
  return Estimator(model, statistics, costs).estimate();
}

double estimate_time(const Model& model, const Plan& plan, const Workload& workload) {
  double total = 0;
  NameSet converted;
  const auto use_as_float = [&](const std::string& name) {
    const double* time =
        plan.activations.contains(name) ? lookup(workload.conversions, name) : nullptr;
    if (time && converted.insert(name).second) total += *time;
  };
  for (const Port& port : model.graph.inputs) use_as_float(port.name);
  for (const Port& port : model.graph.outputs) use_as_float(port.name);
  for_each_node(model.graph, [&](const Node& node) {
    const Execution execution = plan.execution(node);
    const NodeTime& time = workload.nodes.at(node.name);
    if (execution == Execution::floating) total += time.in_float;
    if (execution == Execution::integer || execution == Execution::dynamic)
      total += time.in_integers;
    if (execution == Execution::floating && reads_values(node))
      std::ranges::for_each(node.inputs, use_as_float);
    if (!plan.of(node).writes_codes) std::ranges::for_each(node.outputs, use_as_float);
  });
  return total;
}

}  // namespace onnxq

#include "choose/workload.h"

#include <numeric>

#include "data/sequence_inputs.h"
#include "graph/channels.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "plan/operators.h"
#include "policy/policy.h"
#include "runtime/sample_loop.h"
#include "task/infer.h"

namespace onnxq {
namespace {

double product_of(const std::vector<int64_t>& factors) {
  return std::accumulate(factors.begin(), factors.end(), 1.0, std::multiplies());
}

double mean_size(const TensorStatistics& seen) {
  return static_cast<double>(seen.count) / static_cast<double>(seen.runs);
}

/// How many tokens a decoder's samples have, going by the rows of its typical product.
double tokens_of(const Model& model, const Statistics& statistics) {
  std::vector<double> rows;
  for_each_node(model.graph, [&](const Node& node) {
    const std::optional<Layer> layer = as_layer(model, node);
    if (const TensorStatistics* seen = layer ? lookup(statistics, node.input(0)) : nullptr)
      rows.push_back(mean_size(*seen) / static_cast<double>(layer->in_channels));
  });
  std::ranges::sort(rows);
  return rows.empty() ? 1 : std::max(rows[rows.size() / 2], 1.0);
}

/// A prompt and the steps after it cost as much as their runs would with the mean number of tokens,
/// since costs are linear. What follows an encoder has next to no prompt.
double tokens_per_run(const Model& model) {
  return follows_encoder(input_specs(model))
             ? 1
             : (kPolicy.prompt_tokens + kPolicy.reply_tokens) / (1 + kPolicy.reply_tokens);
}

class Estimator {
 public:
  Estimator(const Model& model, const Statistics& statistics, Costs costs, Extent extent)
      : model_(model),
        index_(model.graph),
        statistics_(statistics),
        tokens_(extent == Extent::usual_run && is_decoder(model)
                    ? tokens_of(model, statistics) / tokens_per_run(model)
                    : 1),
        workload_{.costs = std::move(costs), .images = channels_first_tensors(model)} {}

  Workload estimate() && {
    for (const Port& port : model_.graph.inputs) set_size(port.name, 0);
    for (const Node* node : index_.nodes()) {
      for (const std::string& name : node->outputs) set_size(name, guess_size(*node));
      workload_.nodes[node->name] = load_of(*node);
      if (workload_.costs.joins_float_convs && joins_float_conv(*node))
        workload_.joined.insert(node->name);
    }
    return std::move(workload_);
  }

 private:
  double size_of(const std::string& tensor) const {
    const double* size = lookup(workload_.sizes, tensor);
    return size ? *size : 0;
  }

  const TensorStatistics* seen_of(const std::string& tensor) const {
    const TensorStatistics* own = lookup(statistics_, tensor);
    return own ? own : lookup(statistics_, user_name(model_, tensor));
  }

  void set_size(const std::string& tensor, double guess) {
    const ValueType& type = model_.type_of(tensor);
    if (type.element != DataType::float32 && type.element != DataType::undefined) return;
    const TensorStatistics* seen = seen_of(tensor);
    const std::optional<size_t> declared = type.shape.and_then(checked_size);
    workload_.sizes[tensor] = seen       ? mean_size(*seen) / tokens_
                              : declared ? static_cast<double>(*declared) / tokens_
                                         : guess;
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

  double weights_of(const Node& node) const {
    double count = 0;
    for (const std::string& name : node.inputs) {
      const Tensor* weight = model_.constant(name);
      if (weight && weight->rank() > 1) count += static_cast<double>(weight->size());
    }
    return count;
  }

  bool multiplies(const Node& node) const {
    const Tensor* weight = model_.constant(node.input(1));
    return is_weighted(node) ||
           (has_weights(node) && weight && weight->rank() > 1 && weight->size() > 0);
  }

  double products_of(const Node& node) const {
    if (const std::optional<Layer> layer = as_layer(model_, node)) {
      const auto weights = static_cast<double>(layer->weight.size());
      return node.is("ConvTranspose")
                 ? size_of(node.input(0)) * weights / static_cast<double>(layer->in_channels)
                 : size_of(node.output()) * weights / static_cast<double>(layer->out_channels);
    }
    if (!is_weighted(node)) {
      // A recurrent or fused layer multiplies each position of its input with all its weights.
      const Tensor& first = *model_.constant(node.input(1));
      const int64_t width =
          node.is_any({"GRU", "LSTM", "RNN"}) ? first.shape.back() : first.shape[0];
      return weights_of(node) * std::max(size_of(node.input(0)) / static_cast<double>(width), 1.0);
    }
    const TensorStatistics* result = node.is("Conv") ? seen_of(node.output()) : nullptr;
    if (result && !result->channels.empty())
      return size_of(node.output()) * size_of(node.input(1)) /
             static_cast<double>(result->channels.size());
    constexpr size_t kUsualWidth = 64;
    const TensorStatistics* left = seen_of(node.input(0));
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
    if (node.is("Conv")) {
      const std::optional<Layer> layer = as_layer(model_, node);
      return layer ? work_of_conv(*layer) : Work::dense_unaligned;
    }
    if (node.is("ConvTranspose")) return Work::transposed;
    if (multiplies(node)) return weights_of(node) == 0 ? Work::dense : Work::product;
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

  /// Each row goes to `k` of the experts, and only their weights are read.
  std::optional<Load> load_of_experts(const Node& node) const {
    const Tensor* first = node.op == "MoE" ? model_.constant(node.input(2)) : nullptr;
    if (!first || first->rank() != 3 || first->size() == 0) return std::nullopt;
    const double visits = size_of(node.input(0)) / static_cast<double>(first->shape[2]) *
                          static_cast<double>(node.attribute<int64_t>("k", 1)) /
                          static_cast<double>(first->shape[0]);
    return Load{Work::product, weights_of(node) * visits, size_of(node.output()),
                weights_of(node) * std::min(visits, 1.0)};
  }

  Load load_of(const Node& node) const {
    if (const std::optional<Load> load = load_of_experts(node)) return *load;
    if (!reads_values(node) || node.is_any({"Flatten", "Reshape", "Squeeze", "Unsqueeze"}))
      return {.calls = 0};
    const Work work = work_of(node);
    const bool counts_output =
        multiplies(node) || work == Work::pool || (work == Work::copy && !node.is("Split"));
    const double elements =
        std::max(size_of(node.output()), counts_output ? 0 : largest_input(node));
    if (elements == 0) return {.calls = 0};
    return multiplies(node) ? Load{work, products_of(node), elements, weights_of(node)}
                            : Load{work, 0, elements};
  }

  const Model& model_;
  Index index_;
  const Statistics& statistics_;
  double tokens_;
  Workload workload_;
};

}  // namespace

bool reads_values(const Node& node) { return !node.is_any({"Shape", "Size"}); }

bool is_decoder(const Model& model) {
  return std::ranges::any_of(model.graph.inputs, is_cache, &Port::name) ||
         std::ranges::any_of(model.graph.outputs, is_cache, &Port::name);
}

double Workload::time(const Node& node, Form form) const {
  return !is_calibrated(form) && joined.contains(node.name) ? 0
                                                            : costs.time(nodes.at(node.name), form);
}

double Workload::conversion(const std::string& tensor) const {
  // Rounding a product's input is part of its own cost, and changes no layout.
  const double* size = images.contains(tensor) ? lookup(sizes, tensor) : nullptr;
  return costs.time({Work::conversion, 0, size ? *size : 0}, Form::integer);
}

double Workload::reference_time(const Model& model) const {
  double total = 0;
  for_each_node(model.graph, [&](const Node& node) { total += time(node, costs.reference); });
  return total;
}

Workload estimate_workload(const Model& model, const Statistics& statistics, Costs costs,
                           Extent extent) {
  return Estimator(model, statistics, std::move(costs), extent).estimate();
}

}  // namespace onnxq

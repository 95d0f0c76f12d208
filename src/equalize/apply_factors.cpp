#include "equalize/equalize.h"
#include "graph/edit.h"
#include "graph/layer.h"
#include "graph/schema.h"
#include "plan/operators.h"
#include "prepare/channel_affine.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

/// A tensor's new name and the factors that divide it.
struct Scaled {
  std::string name;
  std::vector<float> factors;
  int axis = 1;
  int rank = 1;

  std::vector<float> dividing(std::span<const float> values) const {
    std::vector<float> result(factors.size());
    for (size_t c = 0; c < result.size(); ++c) result[c] = values[c % values.size()] / factors[c];
    return result;
  }
  std::vector<float> inverse() const { return dividing(std::vector{1.0F}); }
};

class Rescaler {
 public:
  Rescaler(Model& model, const ChannelTies& ties, std::span<const float> factors, Ceilings ceilings)
      : model_(model), ties_(ties), ceilings_(ceilings) {
    for (const TiedTensor& tensor : ties.tensors) {
      Scaled scaled{.axis = tensor.axis, .rank = model.rank_of(tensor.name).value_or(1)};
      for (const size_t factor : tensor.factors) scaled.factors.push_back(factors[factor]);
      if (std::ranges::all_of(scaled.factors, [](float factor) { return factor == 1; })) continue;
      scaled.name = model.tensor_names.fresh(tensor.name, "_eq");
      model.origins[scaled.name] = {user_name(model, tensor.name), tensor.axis, scaled.factors};
      for (const std::string& name : tensor.passes)
        renamed_[name] = model.tensor_names.fresh(name, "_eq");
      if (tensor.through_new_node) {
        for (const Node* layer : tensor.layers) smoothed_layers_.insert(layer->name);
      }
      (tensor.through_new_node ? smoothed_ : scaled_)[tensor.name] = std::move(scaled);
    }
  }

  void rewrite(Graph& graph) {
    std::vector<Node> nodes;
    smoothed_here_.clear();
    for (Node& node : graph.nodes) {
      if (const std::optional<Layer> layer = as_layer(model_, node)) {
        rewrite_layer(node, *layer, nodes);
      } else if (const Adjustment* adjustment = lookup(ties_.adjustments, node.name)) {
        adjust(node, *adjustment, nodes);
      }
      nodes.push_back(std::move(node));
    }
    graph.nodes = std::move(nodes);
  }

  bool scales_images() const {
    return std::ranges::any_of(scaled_, [](const auto& entry) { return entry.second.axis == 1; });
  }

  NameMap<std::string> new_names() const {
    NameMap<std::string> names = renamed_;
    for (const auto& [name, scaled] : scaled_) names[name] = scaled.name;
    return names;
  }

 private:
  std::string add_vector(const Scaled& scaled, std::vector<float> values) {
    return add_constant(model_, "channel_factors", "",
                        channel_constant(std::move(values), scaled.axis, scaled.rank));
  }

  void rewrite_layer(Node& node, const Layer& layer, std::vector<Node>& nodes) {
    const bool is_smoothed = smoothed_layers_.contains(node.name);
    const Scaled* input = lookup(is_smoothed ? smoothed_ : scaled_, node.input(0));
    const Scaled* output = lookup(scaled_, node.output());
    if (!input && !output) return;
    if (is_smoothed) {
      std::string& name = smoothed_here_[node.input(0)];
      if (name.empty()) {
        // Each graph that needs it makes its own, under a name of its own.
        name = smoothed_somewhere_.insert(input->name).second
                   ? input->name
                   : model_.tensor_names.fresh(input->name);
        model_.origins[name] = model_.origins[input->name];
        nodes.push_back(
            make_node(model_, "Mul", {node.input(0), add_vector(*input, input->inverse())}, name));
      }
      node.inputs[0] = name;
    }
    std::string& scaled = scaled_weights_[node.input(1)];
    if (scaled.empty()) {
      replace_weight(model_, node,
                     scaled_weight(layer, output ? output->inverse() : std::vector<float>(),
                                   input ? input->factors : std::vector<float>()));
      scaled = node.input(1);
    }
    node.inputs[1] = scaled;
    if (output && layer.bias) replace_bias(model_, node, output->dividing(bias_values(layer)));
  }

  void adjust(Node& node, Adjustment adjustment, std::vector<Node>& nodes) {
    const Scaled* output = lookup(scaled_, node.output());
    if (adjustment == Adjustment::restore_input) {
      for (std::string& name : node.inputs) {
        const Scaled* input = lookup(scaled_, name);
        if (input)
          name = append_node(model_, nodes, "Mul", {name, add_vector(*input, input->factors)},
                             name + "_real", &node);
      }
    } else if (output && adjustment == Adjustment::divide_constants) {
      for (std::string& name : node.inputs) {
        const Tensor* constant = model_.float_constant(name);
        if (constant) name = add_vector(*output, output->dividing(constant->values<float>()));
      }
    } else if (output && adjustment == Adjustment::divide_output) {
      const std::string real = model_.tensor_names.fresh(node.output(), "_real");
      Node division =
          make_node(model_, "Mul", {real, add_vector(*output, output->inverse())}, node.output());
      node.outputs = {real};
      nodes.push_back(std::exchange(node, std::move(division)));
    } else if (output && ceilings_ == Ceilings::exact) {
      const std::vector ceiling{behavior_of(model_, node).upper};
      node.inputs = {
          append_node(model_, nodes, "Relu", {node.input(0)}, node.output() + "_rectified", &node),
          add_vector(*output, output->dividing(ceiling))};
      node.op = "Min";
    }
  }

  Model& model_;
  const ChannelTies& ties_;
  Ceilings ceilings_;
  NameMap<Scaled> scaled_;
  NameMap<std::string> renamed_;
  NameMap<Scaled> smoothed_;
  NameMap<std::string> scaled_weights_;
  NameSet smoothed_layers_;
  NameSet smoothed_somewhere_;
  NameMap<std::string> smoothed_here_;
};

}  // namespace

Model apply_factors(const Model& model, const ChannelTies& ties, std::span<const float> factors,
                    Ceilings ceilings) {
  Model result = model;
  Rescaler rescaler(result, ties, factors, ceilings);
  for_each_graph(result.graph, [&](Graph& graph) { rescaler.rewrite(graph); });
  const NameMap<std::string> new_names = rescaler.new_names();
  rename_tensors(result.graph, new_names);
  for (const auto& [name, new_name] : new_names) result.types[new_name] = result.type_of(name);
  if (rescaler.scales_images()) convolve_channel_maps(result);
  infer_types(result);
  return result;
}

}  // namespace onnxq

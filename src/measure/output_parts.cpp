#include "measure/output_parts.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "graph/edit.h"

namespace onnxq {
namespace {

class Labeller {
 public:
  Labeller(Model& model, const Index& index, std::vector<Node>& nodes)
      : model_(model), index_(index), nodes_(&nodes) {}

  /// Looks through arithmetic only until the first Concat: behind that, a computed tensor is a
  /// part.
  std::optional<std::string> trace(const std::string& tensor, int depth, bool through_arithmetic) {
    constexpr int kDeepest = 10;
    constexpr size_t kMostParts = 64;
    const Node* node = index_.producer(tensor);
    if (!node || depth > kDeepest) return std::nullopt;
    if (node->is("Concat") && names.size() + node->inputs.size() <= kMostParts) {
      std::vector<std::string> inputs;
      for (const std::string& input : node->inputs) {
        const std::optional<std::string> nested = trace(input, depth + 1, false);
        inputs.push_back(nested ? *nested : fill(new_part(user_name(model_, input)), input));
      }
      return copy_of(*node, std::move(inputs));
    }
    if (node->is_any({"If", "Loop"})) return trace_inside(*node, tensor, depth, through_arithmetic);
    if (node->is_any({"Identity", "Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze",
                      "Slice", "Gather"})) {
      return trace(node->input(0), depth + 1, through_arithmetic)
          .transform([&](const std::string& labels) {
            std::vector<std::string> inputs = node->inputs;
            inputs[0] = labels;
            return copy_of(*node, std::move(inputs));
          });
    }
    if (!through_arithmetic || !node->is_any({"Cast", "Add", "Sub", "Mul", "Div", "Clip", "Relu"}))
      return std::nullopt;
    for (const std::string& input : node->inputs) {
      if (const std::optional<std::string> labels = trace(input, depth + 1, true))
        return fill(*labels, tensor);
    }
    return node->is_any({"Mul", "Div"}) ? label_by_factor(*node) : std::nullopt;
  }

  std::vector<std::string> names;

 private:
  /// Labels the tensor inside each subgraph, and gives the node one more output for the labels.
  std::optional<std::string> trace_inside(const Node& node, const std::string& tensor, int depth,
                                          bool through_arithmetic) {
    const auto slot =
        static_cast<size_t>(std::ranges::find(node.outputs, tensor) - node.outputs.begin());
    // What a Loop carries may change its shape on the way, so its labels could not be stacked.
    if (node.is("Loop") && slot + 2 < node.inputs.size()) return std::nullopt;
    // A Loop's body gives its condition first.
    const size_t inner_slot = node.is("Loop") ? slot + 1 : slot;
    std::vector<std::vector<Node>> added(node.subgraphs.size());
    std::vector<std::optional<std::string>> labels;
    std::vector<Node>* const outer = nodes_;
    for (const Subgraph& subgraph : node.subgraphs) {
      nodes_ = &added[labels.size()];
      labels.push_back(
          trace(subgraph.graph.outputs.at(inner_slot).name, depth + 1, through_arithmetic));
    }
    nodes_ = outer;
    if (std::ranges::none_of(labels, &std::optional<std::string>::has_value)) return std::nullopt;
    Node* own = nullptr;
    for_each_node(model_.graph, [&](Node& other) { own = other.name == node.name ? &other : own; });
    for (size_t i = 0; i < labels.size(); ++i) {
      Graph& graph = own->subgraphs[i].graph;
      graph.nodes.append_range(added[i]);
      nodes_ = &graph.nodes;
      const std::string inner = graph.outputs[inner_slot].name;
      graph.outputs.push_back(
          {labels[i] ? *labels[i] : fill(new_part(user_name(model_, inner)), inner),
           {DataType::float32}});
    }
    nodes_ = outer;
    return own->outputs.emplace_back(model_.tensor_names.fresh("onnxq_labels"));
  }

  std::string new_part(std::string name) {
    names.push_back(std::move(name));
    return add_constant(model_, "onnxq_part", "",
                        make_scalar(static_cast<float>(names.size() - 1)));
  }

  /// `labels`, broadcast to the shape of `like`.
  std::string fill(const std::string& labels, const std::string& like) {
    const std::string shape = append_node(model_, *nodes_, "Shape", {like}, "onnxq_shape");
    return append_node(model_, *nodes_, "Expand", {labels, shape}, "onnxq_labels");
  }

  std::string copy_of(const Node& node, std::vector<std::string> inputs) {
    std::string labels = append_node(model_, *nodes_, node.op, std::move(inputs), "onnxq_labels");
    nodes_->back().attributes = node.attributes;
    return labels;
  }

  /// One part per power of 16 among a constant's factors.
  std::optional<std::string> label_by_factor(const Node& node) {
    const Tensor* factors =
        model_.float_constant(node.input(model_.constant(node.input(1)) ? 1 : 0));
    if (!factors) return std::nullopt;
    std::map<int, float> parts;
    std::vector<float> labels;
    std::vector<std::string> found;
    for (const float factor : factors->values<float>()) {
      const int power = std::isnormal(factor)
                            ? static_cast<int>(std::floor(std::log2(std::abs(factor)) / 4 + 0.5F))
                            : 0;
      const auto [part, is_new] =
          parts.emplace(power, static_cast<float>(names.size() + found.size()));
      if (is_new) found.push_back(fmt::format("scaled by about {:.3g}", factor));
      labels.push_back(part->second);
    }
    // Many different factors are a norm's learned gains, not units.
    constexpr size_t kMostUnits = 4;
    const std::set<float> distinct(factors->values<float>().begin(),
                                   factors->values<float>().end());
    if (found.size() < 2 || distinct.size() > kMostUnits) return std::nullopt;
    names.insert(names.end(), found.begin(), found.end());
    return fill(
        add_constant(model_, "onnxq_part", "", make_tensor(factors->shape, std::move(labels))),
        node.output());
  }

  Model& model_;
  const Index& index_;
  std::vector<Node>* nodes_;  ///< Where new nodes go.
};

}  // namespace

std::optional<OutputParts> label_parts(Model& model, const Index& index, const std::string& tensor,
                                       std::vector<Node>& nodes) {
  Labeller labeller(model, index, nodes);
  return labeller.trace(tensor, 0, true).transform([&](std::string labels) {
    return OutputParts{std::move(labels), std::move(labeller.names)};
  });
}

}  // namespace onnxq

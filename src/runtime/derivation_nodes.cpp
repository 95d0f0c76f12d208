#include "runtime/derivation_nodes.h"

#include "core/derived.h"
#include "graph/edit.h"

namespace onnxq {
namespace {

/// One derivation from an ordinary tensor, in place of a chain of them.
Derivation flattened(const Tensor& tensor) {
  const Derivation* outer = derivation_of(tensor);
  if (!outer || outer->source.shape != tensor.shape) return {tensor};
  Derivation all = flattened(outer->source);
  for (const size_t axis : {0, 1}) {
    const std::vector<float>& more = outer->factors[axis];
    all.factors[axis].resize(std::max(all.factors[axis].size(), more.size()), 1);
    for (size_t i = 0; i < more.size(); ++i) all.factors[axis][i] *= more[i];
  }
  return all;
}

/// Spells out the derived weights of one graph's nodes.
class DerivingGraph {
 public:
  explicit DerivingGraph(Model& model) : model_(model) {}

  /// A product and a lookup take the factors on their activations, which are far smaller.
  void add(Node node) {
    if (is_derived_matrix(node.input(1)) && node.is("MatMul") && !is_derived(node.input(0)))
      return add_product(std::move(node));
    if (is_derived_matrix(node.input(0)) && node.is("Gather") &&
        node.attribute<int64_t>("axis", 0) == 0)
      return add_lookup(std::move(node));
    for (std::string& name : node.inputs) {
      if (!is_derived(name)) continue;
      const auto [source, factors] = flattened(*model_.constant(name));
      name = widened(weights_, stored(source), source);
      name = times(weights_, times(weights_, name, factors[0], {-1, 1}), factors[1], {-1});
    }
    others_.push_back(std::move(node));
  }

  /// The runtime works back from the outputs, and of a node's inputs first computes the one whose
  /// producer comes last (Graph::ReverseDFSFrom). Listed first, a weight is thus computed only when
  /// its reader has all else, and one is alive at a time.
  std::vector<Node> nodes() && {
    weights_.append_range(std::move(others_));
    return std::move(weights_);
  }

 private:
  bool is_derived(const std::string& name) const {
    const Tensor* weight = model_.constant(name);
    return weight && derivation_of(*weight);
  }
  bool is_derived_matrix(const std::string& name) const {
    return is_derived(name) && model_.constant(name)->rank() == 2;
  }

  std::string stored(const Tensor& source) {
    const std::string name = model_.tensor_names.fresh("source");
    model_.constants[name] = source;  // `add_constant` would copy a mapped one.
    return name;
  }

  std::string widened(std::vector<Node>& nodes, const std::string& name, const Tensor& source) {
    return source.type == DataType::float32 ? name
                                            : append_cast_to_float(model_, nodes, name, "widened");
  }

  /// The first size of `shape` stands for the number of factors.
  std::string factors_in(const std::vector<float>& factors, Shape shape) {
    shape[0] = std::ssize(factors);
    return add_constant(model_, "factors", "", make_tensor(std::move(shape), factors));
  }

  std::string times(std::vector<Node>& nodes, const std::string& name,
                    const std::vector<float>& factors, Shape shape) {
    if (factors.empty()) return name;
    return append_node(model_, nodes, "Mul", {name, factors_in(factors, std::move(shape))},
                       "scaled");
  }

  void add_product(Node node) {
    const auto [source, factors] = flattened(*model_.constant(node.input(1)));
    const std::string input = times(others_, node.input(0), factors[0], {-1});
    const std::string weight = widened(weights_, stored(source), source);
    times(others_, append_node(model_, others_, "MatMul", {input, weight}, "product"), factors[1],
          {-1});
    others_.back().outputs = std::move(node.outputs);
  }

  void add_lookup(Node node) {
    const auto [source, factors] = flattened(*model_.constant(node.input(0)));
    const auto rows_of = [&](const std::string& table) {
      return append_node(model_, others_, "Gather", {table, node.input(1)}, "rows");
    };
    std::string rows = widened(others_, rows_of(stored(source)), source);
    if (!factors[0].empty()) {
      const std::string own = rows_of(factors_in(factors[0], {-1, 1}));
      rows = append_node(model_, others_, "Mul", {rows, own}, "scaled");
    }
    times(others_, rows, factors[1], {-1});
    others_.back().outputs = std::move(node.outputs);
  }

  Model& model_;
  std::vector<Node> weights_;  // These depend on no input.
  std::vector<Node> others_;
};

}  // namespace

std::optional<Model> with_derivations_as_nodes(const Model& model, uint64_t most_computed_bytes) {
  uint64_t bytes = 0;
  for (const auto& [name, tensor] : model.constants)
    bytes += derivation_of(tensor) ? byte_size(tensor) : 0;
  if (bytes <= most_computed_bytes) return std::nullopt;
  Model result = model;
  for_each_graph(result.graph, [&](Graph& graph) {
    DerivingGraph deriving(result);
    for (Node& node : graph.nodes) deriving.add(std::move(node));
    graph.nodes = std::move(deriving).nodes();
  });
  std::erase_if(result.constants, [&](const auto& entry) {
    return model.constant(entry.first) && derivation_of(entry.second);
  });
  return result;
}

}  // namespace onnxq

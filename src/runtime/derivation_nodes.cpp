#include "runtime/derivation_nodes.h"

#include "core/derived.h"
#include "graph/edit.h"

namespace onnxq {
namespace {

std::string append_derivation(Model& model, const std::string& stem, const Tensor& tensor,
                              std::vector<Node>& nodes) {
  const Derivation* derivation = derivation_of(tensor);
  if (!derivation || derivation->source.shape != tensor.shape) {
    const std::string name = model.tensor_names.fresh(stem, "_source");
    model.constants[name] = tensor;  // `add_constant` would copy a mapped one.
    return tensor.type == DataType::float32 ? name : append_cast_to_float(model, nodes, name, stem);
  }
  std::string name = append_derivation(model, stem, derivation->source, nodes);
  for (const size_t axis : {0, 1}) {
    const std::vector<float>& factors = derivation->factors[axis];
    if (factors.empty()) continue;
    Shape shape{1, 1};
    shape[axis] = std::ssize(factors);
    const std::string constant = add_constant(model, stem, "_factors", make_tensor(shape, factors));
    name = append_node(model, nodes, "Mul", {name, constant}, stem);
  }
  return name;
}

}  // namespace

std::optional<Model> with_derivations_as_nodes(const Model& model) {
  constexpr uint64_t kMostComputedBytes = 512'000'000;
  uint64_t bytes = 0;
  for (const auto& [name, tensor] : model.constants)
    bytes += derivation_of(tensor) ? byte_size(tensor) : 0;
  if (bytes <= kMostComputedBytes) return std::nullopt;
  Model result = model;
  // The runtime works back from the outputs, and of a node's inputs first computes the one whose
  // producer comes last (Graph::ReverseDFSFrom). Listed first, a weight is thus computed only when
  // its reader has all else, and one is alive at a time.
  for_each_graph(result.graph, [&](Graph& graph) {
    std::vector<Node> deriving;
    for (Node& node : graph.nodes) {
      for (std::string& name : node.inputs) {
        const Tensor* weight = model.constant(name);
        if (weight && derivation_of(*weight))
          name = append_derivation(result, name, *weight, deriving);
      }
    }
    graph.nodes.insert_range(graph.nodes.begin(), deriving);
  });
  std::erase_if(result.constants, [&](const auto& entry) {
    return model.constant(entry.first) && derivation_of(entry.second);
  });
  return result;
}

}  // namespace onnxq

#include "graph/layer.h"
#include "prepare/rewrites.h"

namespace onnxq {

void tie_tables(Model& model) {
  std::vector<std::string> tables;
  for_each_node(model.graph, [&](const Node& node) {
    const Tensor* table = node.is("Gather") ? model.float_constant(node.input(0)) : nullptr;
    if (table && table->rank() == 2 && table->size() >= kLargeWeight)
      tables.push_back(node.input(0));
  });
  for_each_node(model.graph, [&](const Node& node) {
    const Tensor* weight =
        node.is_any({"Gemm", "MatMul"}) ? model.float_constant(node.input(1)) : nullptr;
    if (!weight || model.transposed_from.contains(node.input(1))) return;
    for (const std::string& name : tables) {
      const Tensor& table = *model.constant(name);
      if (name != node.input(1) && is_transpose_of(*weight, table))
        model.transposed_from[node.input(1)] = name;
    }
  });
}

}  // namespace onnxq

#include "graph/cut.h"

namespace onnxq {

Model cut_out(const Model& model, std::span<const Node* const> nodes,
              const std::function<std::optional<DataType>(const std::string&)>& type_if_fed,
              const std::function<bool(const std::string&)>& is_wanted) {
  Model part{.graph = {.name = "stretch"},
             .opsets = model.opsets,
             .ir_version = model.ir_version,
             .header = model.header};
  NameSet fed;
  for (const Node* node : nodes) {
    part.graph.nodes.push_back(*node);
    for (const std::string& name : all_reads(*node)) {
      if (const Tensor* constant = model.constant(name)) part.constants.emplace(name, *constant);
      if (const std::optional<DataType> type = type_if_fed(name); type && fed.insert(name).second)
        part.graph.inputs.push_back({name, {*type}});
    }
    for (const std::string& name : node->outputs) {
      if (!name.empty() && is_wanted(name)) part.graph.outputs.push_back({name});
    }
  }
  return part;
}

}  // namespace onnxq

#include "runtime/placement.h"

#include "graph/flow.h"
#include "runtime/provider.h"

namespace onnxq {
namespace {

/// A provider of kernels takes each node by itself, so its partitions are the stretches between
/// nodes on the CPU: as many as one path through the model can meet. A node that is on neither side
/// was folded or fused, and changes nothing.
size_t count_stretches(const Model& model, const NameSet& varying, const NameMap<bool>& on_cpu) {
  // Each change of sides adds one, so it is odd for a tensor on the provider.
  NameMap<size_t> crossings;
  size_t most = 1;
  for_each_node(model.graph, [&](const Node& node) {
    if (!varying.contains(node.output())) return;
    size_t count = 0;
    for (const std::string& name : all_reads(node)) count = std::max(count, crossings[name]);
    if (const bool* is_on_cpu = lookup(on_cpu, node.name);
        is_on_cpu && *is_on_cpu == (count % 2 == 1))
      ++count;
    for (const std::string& name : node.outputs) {
      if (!name.empty()) crossings[name] = count;
    }
    most = std::max(most, (count + 1) / 2);
  });
  return most;
}

}  // namespace

std::optional<Placement> read_placement(const Library& library, const std::string& provider,
                                        const OrtSession* session, const Model& model) {
  if (provider.empty() || library.api_version < kPlacementApi) return std::nullopt;
  NameSet inputs;
  for (const Port& port : model.graph.inputs) inputs.insert(port.name);
  const NameSet varying = tensors_downstream(model, std::move(inputs));
  // The runtime computes sizes on the CPU by choice, and copies no activation for that.
  NameMap<bool> on_sizes;
  for_each_node(model.graph, [&](const Node& node) {
    if (!node.name.empty()) on_sizes[node.name] = !varying.contains(node.output());
  });

  Placement placement{flag_name(provider)};
  NameMap<bool> on_cpu;
  bool takes_single_nodes = true;
  const OrtEpAssignedSubgraph* const* parts = nullptr;
  size_t count = 0;
  library.check(library.api->Session_GetEpGraphAssignmentInfo(session, &parts, &count));
  for (const OrtEpAssignedSubgraph* part : std::span(parts, count)) {
    const bool is_on_cpu =
        library.get<const char*>(&OrtApi::EpAssignedSubgraph_GetEpName, part) != provider;
    const OrtEpAssignedNode* const* nodes = nullptr;
    size_t size = 0;
    library.check(library.api->EpAssignedSubgraph_GetNodes(part, &nodes, &size));
    placement.partitions += is_on_cpu ? 0 : 1;
    takes_single_nodes &= is_on_cpu || size == 1;
    for (const OrtEpAssignedNode* node : std::span(nodes, size)) {
      const std::string name = library.get<const char*>(&OrtApi::EpAssignedNode_GetName, node);
      if (!name.empty()) on_cpu[name] = is_on_cpu;
      const std::string op =
          library.get<const char*>(&OrtApi::EpAssignedNode_GetOperatorType, node);
      // The optimizer reorders a shape by a Gather of its own when it moves a Transpose.
      const bool is_on_sizes = on_sizes.contains(name) ? on_sizes.at(name) : op == "Gather";
      if (is_on_cpu && !is_on_sizes) placement.cpu_nodes.push_back(name.empty() ? op : name);
    }
  }
  if (takes_single_nodes && placement.partitions > 1)
    placement.partitions = count_stretches(model, varying, on_cpu);
  return placement;
}

}  // namespace onnxq

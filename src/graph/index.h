// Who writes and who reads each tensor. Build one per pass: it points into the model, and does not
// follow later edits.
#pragma once

#include <span>
#include <type_traits>

#include "graph/model.h"

namespace onnxq {

template <class NodeType>
class BasicIndex {
 public:
  using GraphType = std::conditional_t<std::is_const_v<NodeType>, const Graph, Graph>;

  explicit BasicIndex(GraphType& graph) { add(graph); }

  /// The nodes of all graphs, in topological order.
  const std::vector<NodeType*>& nodes() const { return nodes_; }

  NodeType* producer(const std::string& tensor) const {
    const Entry* entry = lookup(entries_, tensor);
    return entry ? entry->producer : nullptr;
  }

  /// A node that reads the tensor twice is listed twice.
  std::span<NodeType* const> consumers(const std::string& tensor) const {
    const Entry* entry = lookup(entries_, tensor);
    return entry ? std::span<NodeType* const>(entry->consumers) : std::span<NodeType* const>();
  }

  /// Whether the main graph or a subgraph returns the tensor.
  bool is_output(const std::string& tensor) const {
    const Entry* entry = lookup(entries_, tensor);
    return entry && entry->is_output;
  }

  /// The node that reads the tensor, if nothing else sees it and both are in one graph.
  NodeType* sole_consumer(const std::string& tensor) const {
    const Entry* entry = lookup(entries_, tensor);
    if (!entry || entry->is_output || entry->consumers.size() != 1) return nullptr;
    NodeType* consumer = entry->consumers.front();
    return entry->graph == nullptr || entry->graph == graph_of(*consumer) ? consumer : nullptr;
  }

  GraphType* graph_of(const Node& node) const { return graphs_.at(&node); }

  /// The graph in which the tensor is computed or is an input; null for a constant.
  GraphType* graph_of(const std::string& tensor) const {
    const Entry* entry = lookup(entries_, tensor);
    return entry ? entry->graph : nullptr;
  }

 private:
  struct Entry {
    NodeType* producer = nullptr;
    GraphType* graph = nullptr;
    std::vector<NodeType*> consumers;
    bool is_output = false;
  };

  void add(GraphType& graph) {
    for (const Port& port : graph.inputs) entries_[port.name].graph = &graph;
    for (NodeType& node : graph.nodes) {
      for (auto& subgraph : node.subgraphs) add(subgraph.graph);
      nodes_.push_back(&node);
      graphs_[&node] = &graph;
      for (const std::string& name : node.inputs) entries_[name].consumers.push_back(&node);
      for (const std::string& name : node.outputs) {
        Entry& entry = entries_[name];
        entry.producer = &node;
        entry.graph = &graph;
      }
    }
    for (const Port& port : graph.outputs) entries_[port.name].is_output = true;
    entries_.erase("");
  }

  std::vector<NodeType*> nodes_;
  NameMap<Entry> entries_;
  std::unordered_map<const Node*, GraphType*> graphs_;
};

using Index = BasicIndex<const Node>;
using MutableIndex = BasicIndex<Node>;

}  // namespace onnxq

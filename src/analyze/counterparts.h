// Which tensors and nodes of a float model those of a quantized one stand for: by provenance, else
// by name, else by their place in the graph.
#pragma once

#include "graph/index.h"

namespace onnxq {

/// Points into both models, which must outlive it.
class Counterparts {
 public:
  Counterparts(const Model& float_model, const Model& quantized_model);

  /// The float model's tensor that `tensor` stands for, with the factors if it was rescaled.
  const TensorOrigin* origin(const std::string& tensor) const { return lookup(origins_, tensor); }

  /// The float model's node that does what `node` does.
  const Node* float_node(const Node& node) const;

  /// What reports call the layer that `node` is: the float model's name for it, if there is one.
  const std::string& layer_name(const Node& node) const;

  bool original_has(const std::string& node_name) const { return float_nodes_.contains(node_name); }

  size_t depth(const Node& node) const { return depths_.at(&node); }

  /// The nodes that use the tensor, past any Q/DQ pair.
  std::vector<const Node*> readers(const std::string& tensor) const;

  const Model& original;
  const Model& quantized;
  const Index original_index;
  const Index quantized_index;
  /// Then only provenance and names count, since onnxq's own nodes could pass for the user's.
  const bool made_by_onnxq;

 private:
  std::optional<TensorOrigin> by_name(const std::string& tensor) const;
  void follow_dequantize(const Node& node);
  const Node* find_twin(const Node& node) const;
  std::string past_folded_nodes(std::string source, const std::string& tensor) const;

  NameMap<TensorOrigin> origins_;
  NameMap<const Node*> float_nodes_;
  std::unordered_map<const Node*, const Node*> twins_;
  std::unordered_map<const Node*, size_t> depths_;
};

}  // namespace onnxq

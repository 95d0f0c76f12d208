// Edits that every rewrite needs. Each takes time linear in the graph.
#pragma once

#include <functional>

#include "graph/model.h"

namespace onnxq {

/// Adds a constant under a fresh name made of `stem` and `suffix`, and returns that name.
std::string add_constant(Model& model, const std::string& stem, std::string_view suffix,
                         Tensor value);

/// A node with a fresh name. It stands for the same user's nodes as `origin`, if given.
Node make_node(Model& model, std::string op, std::vector<std::string> inputs, std::string output,
               const Node* origin = nullptr);

/// Appends `make_node(...)` writing a fresh tensor named after `output_stem`, and returns that
/// name.
std::string append_node(Model& model, std::vector<Node>& nodes, std::string op,
                        std::vector<std::string> inputs, const std::string& output_stem,
                        const Node* origin = nullptr);

Node make_cast(Model& model, const std::string& input, const std::string& output, DataType to);

std::string append_cast_to_float(Model& model, std::vector<Node>& nodes, const std::string& input,
                                 const std::string& output_stem);

/// Makes the node one of ONNX Runtime's own operators, of the domain com.microsoft.
void move_to_contrib_domain(Model& model, Node& node);

/// Notes that `node` now also does the work of `absorbed`.
void add_sources(Node& node, const Node& absorbed);

/// Marks a node for `erase_marked_nodes`. Until then it stays in place, so an index stays valid.
inline void mark_erased(Node& node) { node.op.clear(); }
inline bool is_erased(const Node& node) { return node.op.empty(); }
void erase_marked_nodes(Model& model);

/// Replaces each node of each graph by whatever `expand` appends to the list that it is given.
void expand_nodes(Model& model, const std::function<void(Node, std::vector<Node>&)>& expand);

/// Renames tensors wherever a node reads or writes them.
void rename_tensors(Graph& graph, const NameMap<std::string>& new_names);

/// Removes the nodes that no output depends on, and the constants that nothing reads.
void remove_dead_code(Model& model);

/// Gives an input these sizes, in place of any names that its axes had.
void set_shape(Port& input, Shape shape);

/// Makes a tensor of the main graph one of its outputs, unless it is already.
void expose_tensor(Model& model, const std::string& name, DataType type);

}  // namespace onnxq

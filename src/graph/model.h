// An ONNX model as plain data. Copies are cheap in the weights, which they share.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/containers.h"
#include "core/tensor.h"

namespace onnxq {

/// An attribute that no pass reads, as its serialized `AttributeProto`.
struct OpaqueAttribute {
  std::string bytes;
};

using Attribute =
    std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                 std::vector<std::string>, Tensor, OpaqueAttribute>;

struct Subgraph;

struct Node {
  std::string op;
  std::vector<std::string> inputs;  ///< An omitted optional one is "".
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
  std::string name;    ///< Unique in the model.
  std::string domain;  ///< "" for ONNX's own operators.
  std::vector<Subgraph> subgraphs;
  /// Provenance: the names of the nodes of the user's model that this one stands for.
  std::vector<std::string> sources;
  /// If the user's node has metadata or device configurations: a serialized
  /// `NodeProto` with those, and with its operator and tensors, which the last refer to.
  std::string annotations;

  bool is(std::string_view standard_op) const { return domain.empty() && op == standard_op; }
  bool is_any(std::initializer_list<std::string_view> standard_ops) const {
    return domain.empty() && is_one_of(op, standard_ops);
  }
  /// "" if there is none.
  const std::string& input(size_t slot) const;
  const std::string& output(size_t slot = 0) const;

  template <class T>
  T attribute(const std::string& key, const T& fallback) const {
    const T* value = std::get_if<T>(lookup(attributes, key));
    return value ? *value : fallback;
  }
};

using NodeTest = std::function<bool(const Node&)>;

struct ValueType {
  DataType element = DataType::undefined;  ///< Undefined if unknown or not a tensor.
  std::optional<Shape> shape;              ///< Negative sizes are unknown.
};

/// An input or output of a graph.
struct Port {
  std::string name;
  ValueType type;
  /// The serialized `ValueInfoProto`, which keeps what `type` omits, such as names of dimensions.
  std::string declaration;
  std::optional<Tensor> default_value;
  /// For an Optional that holds a tensor, the tensor's type. `type` is then undefined.
  std::optional<ValueType> optional_of;
  /// The name that the port must have in a file, if its operator looks it up by that. `name`
  /// differs from it where another graph of the model uses it too.
  std::string fixed_name;
};

struct Graph {
  std::string name;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Node> nodes;  ///< In topological order.
  /// A serialized `GraphProto` with the doc string, the metadata, and the quantization annotations
  /// together with the initializers that they name.
  std::string annotations;
};

struct Subgraph {
  std::string attribute;
  Graph graph;
};

/// Provenance of a tensor that a rewrite rescaled: source = tensor * scale, channel by channel.
/// A weight has no `scale`: its map follows from those of its layer's input and output.
struct TensorOrigin {
  std::string source;
  int axis = 0;
  std::vector<float> scale;
};

/// Provenance of a whole model: enough of the run that made it to suggest a better one.
struct RunRecord {
  std::vector<std::string> flags;  ///< Those that chose its form and target.
  std::string first_sample;        ///< A checksum, if the result was fitted to samples.
};

/// Hands out names that have never been used, not even by something since removed.
class NameTable {
 public:
  /// Returns whether `name` was free.
  bool reserve(const std::string& name) { return taken_.insert(name).second; }
  /// `stem + suffix`, else `stem_1 + suffix` and so on.
  std::string fresh(const std::string& stem, std::string_view suffix = "");

 private:
  NameSet taken_;
  NameMap<int> last_number_;
};

/// Tensor names are unique across all graphs, and constants belong to the model rather than to a
/// graph, so passes need not track scopes. No graph output is a constant or an outer tensor.
struct Model {
  Graph graph;
  NameMap<Tensor> constants;
  NameMap<ValueType> types;  ///< As far as known; `infer_types` refreshes them.
  std::map<std::string, int> opsets;
  int64_t ir_version = 0;
  std::map<std::string, std::string> metadata;
  /// The rest of the `ModelProto`, serialized: producer, doc string, version, uninlined functions.
  std::string header;
  std::map<std::string, TensorOrigin> origins;
  RunRecord run;
  /// For a matrix that was folded from a Transpose, the constant that it was made of. Such tied
  /// weights can share their codes in a file.
  NameMap<std::string> transposed_from;
  /// The inputs that an old exporter declared for its weights, and that are constants here.
  size_t demoted_inputs = 0;
  std::filesystem::path file;  ///< Where it was loaded from; its settings lie beside it.
  uint64_t stored_bytes = 0;   ///< The size of the files that it was loaded from.
  std::vector<std::filesystem::path> data_files;  ///< Those of them that hold external data.
  NameTable tensor_names;
  NameTable node_names;

  int opset() const { return opsets.at(""); }
  const Tensor* constant(const std::string& name) const { return lookup(constants, name); }
  /// Null unless `name` is a float32 constant.
  const Tensor* float_constant(const std::string& name) const;
  /// The value of a float32 constant that has one element.
  std::optional<float> scalar(const std::string& name) const;
  ValueType type_of(const std::string& name) const;
  std::optional<int> rank_of(const std::string& name) const;
};

/// Calls `visit` on `graph` and on every graph nested in it, inner ones first.
template <class GraphType, class Visitor>
void for_each_graph(GraphType& graph, const Visitor& visit) {
  for (auto& node : graph.nodes) {
    for (auto& subgraph : node.subgraphs) for_each_graph(subgraph.graph, visit);
  }
  visit(graph);
}

/// Calls `visit` on every node in topological order; a node's subgraphs come before the node.
template <class GraphType, class Visitor>
void for_each_node(GraphType& graph, const Visitor& visit) {
  for (auto& node : graph.nodes) {
    for (auto& subgraph : node.subgraphs) for_each_node(subgraph.graph, visit);
    visit(node);
  }
}

/// The node's inputs, and every tensor that its subgraphs read.
std::vector<std::string> all_reads(const Node& node);

/// What the user calls the node.
const std::string& user_name(const Node& node);
/// What the user calls the tensor that `name` is, or is a rescaled form of.
const std::string& user_name(const Model& model, const std::string& name);

/// "Conv node `name`".
std::string describe(const Node& node);

}  // namespace onnxq

#include <onnx/inliner/inliner.h>

#include <queue>
#include <ranges>
#include <set>

#include "core/text.h"
#include "graph/annotations.h"
#include "graph/edit.h"
#include "graph/index.h"
#include "graph/proto.h"

namespace onnxq {
namespace {

std::string standard_as_empty(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

template <class Visitor>
void for_each_graph_proto(const onnx::GraphProto& graph, const Visitor& visit) {
  visit(graph);
  for (const auto& node : graph.node()) {
    for (const auto& attribute : node.attribute()) {
      if (attribute.has_g()) for_each_graph_proto(attribute.g(), visit);
    }
  }
}

/// The order in which to read the nodes: as stored, except that each waits for its inputs.
std::vector<int> topological_order(const onnx::GraphProto& graph) {
  NameMap<int> producers;
  for (int i = 0; i < graph.node_size(); ++i) {
    for (const std::string& name : graph.node(i).output()) producers.emplace(name, i);
  }
  producers.erase("");
  std::vector<std::vector<int>> readers(graph.node_size());
  std::vector<int> missing(graph.node_size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < graph.node_size(); ++i) {
    NameSet inner_names;
    std::vector<std::string> reads(graph.node(i).input().begin(), graph.node(i).input().end());
    std::vector<std::string> inner_reads;
    for (const auto& attribute : graph.node(i).attribute()) {
      for_each_graph_proto(attribute.g(), [&](const onnx::GraphProto& inner) {
        for (const auto& port : inner.input()) inner_names.insert(port.name());
        for (const auto& tensor : inner.initializer()) inner_names.insert(tensor.name());
        for (const auto& port : inner.output()) inner_reads.push_back(port.name());
        for (const auto& node : inner.node()) {
          inner_names.insert(node.output().begin(), node.output().end());
          inner_reads.insert(inner_reads.end(), node.input().begin(), node.input().end());
        }
      });
    }
    for (const std::string& name : inner_reads) {
      if (!inner_names.contains(name)) reads.push_back(name);
    }
    for (const std::string& name : reads) {
      if (const int* producer = lookup(producers, name)) {
        readers[*producer].push_back(i);
        ++missing[i];
      }
    }
    if (missing[i] == 0) ready.push(i);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int reader : readers[order.back()]) {
      if (--missing[reader] == 0) ready.push(reader);
    }
  }
  for (int i = 0; i < graph.node_size(); ++i) {
    if (missing[i] == 0) continue;
    fail("{} node {} depends on a cycle, which a graph may not have; export the model again",
         printable(graph.node(i).op_type()), quote(graph.node(i).name()));
  }
  return order;
}

/// The value of a Constant node, if it is dense and numeric.
std::optional<Tensor> constant_value(const Node& node) {
  if (!node.is("Constant") || node.attributes.size() != 1) return std::nullopt;
  const Attribute& value = node.attributes.begin()->second;
  if (const auto* tensor = std::get_if<Tensor>(&value)) return *tensor;
  if (const auto* real = std::get_if<float>(&value)) return make_scalar(*real);
  if (const auto* whole = std::get_if<int64_t>(&value)) return make_scalar(*whole);
  if (const auto* reals = std::get_if<std::vector<float>>(&value)) return make_vector(*reals);
  if (const auto* wholes = std::get_if<std::vector<int64_t>>(&value)) return make_vector(*wholes);
  return std::nullopt;
}

/// Old exporters declare every weight as an input too. In other models, an input with an
/// initializer is a deliberate one with a default value.
bool lists_weights_as_inputs(const onnx::GraphProto& graph) {
  NameSet inputs;
  for (const auto& port : graph.input()) inputs.insert(port.name());
  // Later tools may have added constants, so it is enough that most are listed, by count and size.
  int64_t count_balance = 0;
  double size_balance = 0;
  for (const auto& tensor : graph.initializer()) {
    const size_t size = checked_size({tensor.dims().begin(), tensor.dims().end()}).value_or(0);
    if (tensor.dims_size() < 2 || size == 0) continue;
    const int sign = inputs.contains(tensor.name()) ? 1 : -1;
    count_balance += sign;
    size_balance += sign * static_cast<double>(size);
  }
  return count_balance > 0 && size_balance > 0;
}

/// Reads graphs into `model`, giving a new name to whatever reuses one from another scope.
class GraphReader {
 public:
  GraphReader(Model& model, const std::filesystem::path& folder) : model_(model), files_{folder} {}

  Graph read_main(onnx::GraphProto& proto) {
    // Reserve every name first, so that a generated one never takes a user's.
    for_each_graph_proto(proto, [&](const onnx::GraphProto& graph) {
      for (const auto& port : graph.input()) model_.tensor_names.reserve(port.name());
      for (const auto& tensor : graph.initializer()) model_.tensor_names.reserve(tensor.name());
      for (const auto& node : graph.node()) {
        model_.node_names.reserve(node.name());
        for (const std::string& name : node.output()) model_.tensor_names.reserve(name);
      }
    });
    for (const auto& port : proto.output()) main_outputs_.insert(port.name());
    return read(proto);
  }

 private:
  bool in_main() const { return scopes_.size() == 1; }

  std::string define(const std::string& name) {
    if (name.empty()) return name;
    const bool keeps_name =
        (in_main() || !main_outputs_.contains(name)) && defined_.insert(name).second;
    std::string unique = keeps_name ? name : model_.tensor_names.fresh(name);
    if (!scopes_.back().emplace(name, unique).second) {
      fail("tensor {} is defined twice in one graph; export the model again", quote(name));
    }
    return unique;
  }

  std::string resolve(const std::string& name, std::string_view reader) const {
    for (const auto& scope : std::views::reverse(scopes_)) {
      if (const std::string* unique = lookup(scope, name)) return *unique;
    }
    fail("{} needs tensor {}, which nothing defines; export the model again", reader, quote(name));
  }

  static Port read_port(const onnx::ValueInfoProto& proto, std::string name) {
    Port port{std::move(name), read_type(proto.type()), proto.SerializeAsString()};
    if (const onnx::TypeProto& held = proto.type().optional_type().elem_type();
        held.has_tensor_type())
      port.optional_of = read_type(held);
    return port;
  }

  void read_inputs(onnx::GraphProto& proto, Graph& graph, bool fixes_names) {
    NameMap<onnx::TensorProto*> initializers;
    for (auto& tensor : *proto.mutable_initializer()) initializers[tensor.name()] = &tensor;
    const bool lists_weights = model_.ir_version < 4 || lists_weights_as_inputs(proto);
    for (const auto& port : proto.input()) {
      onnx::TensorProto* const* tensor = lookup(initializers, port.name());
      const std::optional<Shape> declared = read_type(port.type()).shape;
      const bool has_free_size = declared && !checked_size(*declared) && model_.ir_version >= 4;
      if (tensor && (!in_main() || (lists_weights && !has_free_size))) {
        model_.demoted_inputs += in_main() && model_.ir_version >= 4 ? 1 : 0;
        continue;
      }
      graph.inputs.push_back(read_port(port, define(port.name())));
      if (fixes_names) graph.inputs.back().fixed_name = port.name();
      if (tensor) graph.inputs.back().default_value = take_tensor(**tensor, files_);
      initializers.erase(port.name());
    }
    for (auto& tensor : *proto.mutable_initializer()) {
      if (!initializers.erase(tensor.name()) || tensor.name().empty()) continue;
      if (tensor.data_type() == onnx::TensorProto::STRING) {
        add_constant_node(proto, tensor.name(), "value", onnx::AttributeProto::TENSOR)
            .mutable_t()
            ->Swap(&tensor);
      } else {
        model_.constants[define(tensor.name())] = take_tensor(tensor, files_);
      }
    }
    for (auto& sparse : *proto.mutable_sparse_initializer()) {
      add_constant_node(proto, sparse.values().name(), "sparse_value",
                        onnx::AttributeProto::SPARSE_TENSOR)
          .mutable_sparse_tensor()
          ->Swap(&sparse);
    }
  }

  /// Initializers that a `Tensor` cannot hold travel as Constant nodes.
  static onnx::AttributeProto& add_constant_node(onnx::GraphProto& graph, const std::string& name,
                                                 const char* key,
                                                 onnx::AttributeProto::AttributeType type) {
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type("Constant");
    node.add_output(name);
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(key);
    attribute.set_type(type);
    return attribute;
  }

  Attribute read_attribute(onnx::AttributeProto& proto) {
    using Proto = onnx::AttributeProto;
    switch (proto.type()) {
      case Proto::INT: return int64_t{proto.i()};
      case Proto::FLOAT: return proto.f();
      case Proto::STRING: return proto.s();
      case Proto::INTS: return std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
      case Proto::FLOATS: return std::vector(proto.floats().begin(), proto.floats().end());
      case Proto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      case Proto::GRAPHS:
        fail("attribute {} is a list of graphs, which is not supported", quote(proto.name()));
      default:
        if (proto.has_t() && proto.t().data_type() != onnx::TensorProto::STRING) {
          return take_tensor(*proto.mutable_t(), files_);
        }
        return OpaqueAttribute{proto.SerializeAsString()};
    }
  }

  Node read_node(onnx::NodeProto& proto) {
    Node node{
        .op = proto.op_type(), .name = proto.name(), .domain = standard_as_empty(proto.domain())};
    if (node.name.empty()) {
      node.name =
          model_.node_names.fresh(proto.output().empty() ? "" : proto.output(0), "_" + node.op);
    }
    node.sources = {node.name};
    node.annotations = read_annotations(proto);
    if (!node_names_.insert(node.name).second) node.name = model_.node_names.fresh(node.name);
    if (node.op.empty())
      fail("node {} has no operator type; export the model again", quote(node.name));
    const std::string description = describe(node);
    for (const std::string& name : proto.input()) {
      node.inputs.push_back(name.empty() ? name : resolve(name, description));
    }
    for (auto& attribute : *proto.mutable_attribute()) {
      if (attribute.has_g()) {
        // ONNX's own operators bind a subgraph's ports by position. Others, such as BeamSearch,
        // may go by name.
        node.subgraphs.push_back(
            {attribute.name(), read(*attribute.mutable_g(), !node.domain.empty())});
      } else {
        node.attributes[attribute.name()] = read_attribute(attribute);
      }
    }
    for (const std::string& name : proto.output()) node.outputs.push_back(define(name));
    return node;
  }

  void read_outputs(const onnx::GraphProto& proto, Graph& graph, bool fixes_names) {
    for (const auto& port : proto.output()) {
      std::string name = resolve(port.name(), "a graph output");
      const bool is_computed_here = !model_.constant(name) && scopes_.back().contains(port.name());
      if (const auto constant = model_.constants.find(name);
          in_main() && constant != model_.constants.end()) {
        // The output keeps its name, so the constant takes another.
        const std::string value = add_constant(model_, name, "_value", Tensor(constant->second));
        model_.constants.erase(name);
        rename_tensors(graph, {{name, value}});
        graph.nodes.insert(graph.nodes.begin(), make_node(model_, "Identity", {value}, name));
      } else if (!in_main() && !is_computed_here) {
        name = append_node(model_, graph.nodes, "Identity", {name}, name);
      }
      graph.outputs.push_back(read_port(port, std::move(name)));
      if (fixes_names && is_computed_here) graph.outputs.back().fixed_name = port.name();
    }
  }

  Graph read(onnx::GraphProto& proto, bool fixes_names = false) {
    Graph graph{.name = proto.name().empty() ? "graph" : proto.name(),
                .annotations = read_annotations(proto)};
    scopes_.emplace_back();
    read_inputs(proto, graph, fixes_names);
    for (const int position : topological_order(proto)) {
      Node node = read_node(*proto.mutable_node(position));
      if (std::optional<Tensor> value = constant_value(node); value && !node.output().empty()) {
        model_.constants[node.output()] = *std::move(value);
      } else {
        graph.nodes.push_back(std::move(node));
      }
    }
    read_outputs(proto, graph, fixes_names);
    for (const auto& info : proto.value_info()) {
      const std::string* name = lookup(scopes_.back(), info.name());
      if (name) model_.types[*name] = read_type(info.type());
    }
    scopes_.pop_back();
    return graph;
  }

  Model& model_;
  ExternalFiles files_;
  std::vector<NameMap<std::string>> scopes_;
  NameSet defined_;
  NameSet main_outputs_;
  NameSet node_names_;
};

/// The calls to local functions, and the tensors that exist outside any function.
struct Calls {
  std::vector<std::pair<std::string, std::vector<std::string>>> outputs_by_name;
  NameSet outer_tensors;
};

Calls inline_functions(onnx::ModelProto& proto) {
  Calls calls;
  if (proto.functions().empty()) return calls;
  std::set<std::pair<std::string, std::string>> functions;
  for (const auto& function : proto.functions()) {
    functions.emplace(function.domain(), function.name());
    for (const auto& used : function.opset_import()) {
      const auto same_domain = [&](const auto& other) { return other.domain() == used.domain(); };
      if (std::ranges::none_of(proto.opset_import(), same_domain)) *proto.add_opset_import() = used;
    }
  }
  for_each_graph_proto(proto.graph(), [&](const onnx::GraphProto& graph) {
    for (const auto& node : graph.node()) {
      calls.outer_tensors.insert(node.output().begin(), node.output().end());
      if (node.name().empty() || !functions.contains({node.domain(), node.op_type()})) continue;
      calls.outputs_by_name.push_back({node.name(), {node.output().begin(), node.output().end()}});
    }
  });
  try {
    onnx::inliner::InlineLocalFunctions(proto, /*convert_version=*/true);
  } catch (const std::exception& error) {
    fail("its local functions cannot be inlined: {}", printable(error.what()));
  }
  return calls;
}

/// The nodes of an inlined call are those between its outputs and the tensors outside it.
void credit_calls(Model& model, const Calls& calls) {
  if (calls.outputs_by_name.empty()) return;
  const MutableIndex index(model.graph);
  std::unordered_set<const Node*> credited;
  for (auto [call, pending] : calls.outputs_by_name) {
    while (!pending.empty()) {
      Node* node = index.producer(pending.back());
      pending.pop_back();
      if (!node || !credited.insert(node).second) continue;
      node->sources.insert(node->sources.begin(), call);
      for (const std::string& name : all_reads(*node)) {
        if (!calls.outer_tensors.contains(name)) pending.push_back(name);
      }
    }
  }
}

}  // namespace

ValueType read_type(const onnx::TypeProto& proto) {
  ValueType type{static_cast<DataType>(proto.tensor_type().elem_type())};
  if (!proto.tensor_type().has_shape()) return type;
  type.shape.emplace();
  for (const auto& dim : proto.tensor_type().shape().dim()) {
    type.shape->push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value() : -1);
  }
  return type;
}

Model take_model(onnx::ModelProto& proto, const std::filesystem::path& folder) {
  const Calls calls = inline_functions(proto);
  Model model{.ir_version = proto.ir_version()};
  for (const auto& opset : proto.opset_import()) {
    model.opsets[standard_as_empty(opset.domain())] = static_cast<int>(opset.version());
  }
  for (const auto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
  model.graph = GraphReader(model, folder).read_main(*proto.mutable_graph());
  credit_calls(model, calls);

  proto.clear_graph();
  proto.clear_opset_import();
  proto.clear_metadata_props();
  proto.clear_training_info();  // It refers to float weights that are about to go.
  model.header = proto.SerializeAsString();
  return model;
}

}  // namespace onnxq

#include <tuple>

#include "graph/annotations.h"
#include "graph/proto.h"

namespace onnxq {
namespace {

void write_tensor(const Tensor& tensor, onnx::TensorProto& proto,
                  const std::optional<ExternalPlace>& place = {}) {
  proto.set_data_type(static_cast<int>(tensor.type));
  proto.mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
  if (!place) {
    // Only here, since asking for the bytes of a derived weight computes and keeps them.
    const std::span<const std::byte> bytes = tensor.bytes();
    proto.mutable_raw_data()->assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return;
  }
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  for (const auto& [key, value] : {std::pair{"location", place->file},
                                   {"offset", std::to_string(place->offset)},
                                   {"length", std::to_string(byte_size(tensor))}}) {
    onnx::StringStringEntryProto& entry = *proto.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
}

void write_port(const Port& port, onnx::ValueInfoProto& proto) {
  std::ignore = proto.ParseFromString(port.declaration);  // We serialized it ourselves.
  proto.set_name(port.name);
  if (port.type.element == DataType::undefined) return;
  if (port.declaration.empty()) write_type(port.type, *proto.mutable_type());
  proto.mutable_type()->mutable_tensor_type()->set_elem_type(static_cast<int>(port.type.element));
}

enum class Names { unique, as_in_files };

class GraphWriter {
 public:
  GraphWriter(const Model& model, const PlaceConstant& place, Names names)
      : model_(model), place_(place), names_(names) {}

  void write_main(onnx::GraphProto& proto) {
    write(model_.graph, proto);
    for (const std::string& name : constants_in_order_) {
      const std::vector<onnx::GraphProto*>& scopes = common_scopes_[name];
      const Tensor& tensor = model_.constants.at(name);
      onnx::TensorProto& initializer = *scopes.back()->add_initializer();
      initializer.set_name(name);
      write_tensor(tensor, initializer,
                   place_ ? place_(name, tensor, scopes.size() > 1) : std::nullopt);
    }
    for (const auto& [graph, written] : graphs_) write_annotations(*graph, *written);
  }

 private:
  std::string shown(const std::string& name) const {
    const std::string* fixed = lookup(fixed_names_, name);
    return fixed ? *fixed : name;
  }

  void declare(const Port& port, onnx::ValueInfoProto& proto) {
    if (names_ == Names::as_in_files && !port.fixed_name.empty())
      fixed_names_[port.name] = port.fixed_name;
    write_port(port, proto);
    proto.set_name(shown(port.name));
  }

  void note_reader_of(const std::string& constant) {
    const auto [entry, is_new] = common_scopes_.try_emplace(constant, scopes_);
    if (is_new) constants_in_order_.push_back(constant);
    entry->second.erase(std::ranges::mismatch(entry->second, scopes_).in1, entry->second.end());
  }

  /// Up to 1.31, ONNX Runtime infers that a cache keeps its length unless the new one has a name.
  /// It then plans one buffer for both, and fails as it runs.
  static void name_cache_length(onnx::ValueInfoProto& cache) {
    onnx::TensorShapeProto& shape = *cache.mutable_type()->mutable_tensor_type()->mutable_shape();
    while (shape.dim_size() < 4) shape.add_dim();
    if (!shape.dim(2).has_dim_value())
      shape.mutable_dim(2)->set_dim_param(cache.name() + "_length");
  }

  void write(const Node& node, onnx::GraphProto& graph) {
    onnx::NodeProto& proto = *graph.add_node();
    proto.set_op_type(node.op);
    if (!node.name.empty()) proto.set_name(node.name);
    if (!node.domain.empty()) proto.set_domain(node.domain);
    for (const std::string& name : node.inputs) {
      proto.add_input(shown(name));
      if (model_.constant(name)) note_reader_of(name);
    }
    for (const std::string& name : node.outputs) {
      proto.add_output(shown(name));
      // Other tools cannot infer the type that an operator of another domain gives.
      // ONNX Runtime has one such operator in ONNX's domain.
      const bool is_standard = node.domain.empty() && node.op != "SimplifiedLayerNormalization";
      const ValueType* type = is_standard ? nullptr : lookup(model_.types, name);
      if (!type || type->element == DataType::undefined || outputs_.contains(name)) continue;
      onnx::ValueInfoProto& info = *graph.add_value_info();
      write_port({shown(name), *type}, info);
      if (node.op == "GroupQueryAttention" && (name == node.output(1) || name == node.output(2)))
        name_cache_length(info);
    }
    for (const auto& [name, value] : node.attributes)
      write_attribute(name, value, *proto.add_attribute());
    for (const Subgraph& subgraph : node.subgraphs) {
      onnx::AttributeProto& attribute = *proto.add_attribute();
      attribute.set_name(subgraph.attribute);
      attribute.set_type(onnx::AttributeProto::GRAPH);
      write(subgraph.graph, *attribute.mutable_g());
    }
    write_annotations(node, proto);
  }

  void write(const Graph& graph, onnx::GraphProto& proto) {
    scopes_.push_back(&proto);
    graphs_.emplace_back(&graph, &proto);
    proto.set_name(graph.name);
    for (const Port& port : graph.inputs) {
      declare(port, *proto.add_input());
      if (!port.default_value) continue;
      onnx::TensorProto& initializer = *proto.add_initializer();
      initializer.set_name(port.name);
      write_tensor(*port.default_value, initializer);
    }
    for (const Port& port : graph.outputs) {
      declare(port, *proto.add_output());
      outputs_.insert(port.name);
    }
    for (const Node& node : graph.nodes) write(node, proto);
    scopes_.pop_back();
  }

  const Model& model_;
  const PlaceConstant& place_;
  Names names_;
  NameMap<std::string> fixed_names_;
  std::vector<std::pair<const Graph*, onnx::GraphProto*>> graphs_;
  std::vector<onnx::GraphProto*> scopes_;
  NameMap<std::vector<onnx::GraphProto*>> common_scopes_;
  std::vector<std::string> constants_in_order_;
  NameSet outputs_;
};

onnx::ModelProto write_with(const Model& model, const PlaceConstant& place, Names names) {
  onnx::ModelProto proto;
  std::ignore = proto.ParseFromString(model.header);
  // Before IR version 4, every constant had to be an input too.
  proto.set_ir_version(std::max<int64_t>(model.ir_version, 4));
  for (const auto& [domain, version] : model.opsets) {
    onnx::OperatorSetIdProto& opset = *proto.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  for (const auto& [key, value] : model.metadata) {
    onnx::StringStringEntryProto& entry = *proto.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  GraphWriter(model, place, names).write_main(*proto.mutable_graph());
  return proto;
}

}  // namespace

void write_type(const ValueType& type, onnx::TypeProto& proto) {
  onnx::TypeProto::Tensor& tensor = *proto.mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(type.element));
  tensor.clear_shape();
  if (!type.shape) return;
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (const int64_t extent : *type.shape) {
    onnx::TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (extent >= 0) dim.set_dim_value(extent);
  }
}

void write_attribute(const std::string& name, const Attribute& value, onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  if (const auto* whole = std::get_if<int64_t>(&value)) {
    proto.set_type(Proto::INT);
    proto.set_i(*whole);
  } else if (const auto* real = std::get_if<float>(&value)) {
    proto.set_type(Proto::FLOAT);
    proto.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    proto.set_type(Proto::STRING);
    proto.set_s(*text);
  } else if (const auto* wholes = std::get_if<std::vector<int64_t>>(&value)) {
    proto.set_type(Proto::INTS);
    proto.mutable_ints()->Add(wholes->begin(), wholes->end());
  } else if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
    proto.set_type(Proto::FLOATS);
    proto.mutable_floats()->Add(reals->begin(), reals->end());
  } else if (const auto* texts = std::get_if<std::vector<std::string>>(&value)) {
    proto.set_type(Proto::STRINGS);
    proto.mutable_strings()->Add(texts->begin(), texts->end());
  } else if (const auto* tensor = std::get_if<Tensor>(&value)) {
    proto.set_type(Proto::TENSOR);
    write_tensor(*tensor, *proto.mutable_t());
  } else {
    std::ignore = proto.ParseFromString(std::get<OpaqueAttribute>(value).bytes);
  }
  proto.set_name(name);
}

onnx::ModelProto write_model(const Model& model, const PlaceConstant& place) {
  return write_with(model, place, Names::as_in_files);
}

onnx::ModelProto write_skeleton(const Model& model) {
  const auto place = [](const std::string&, const Tensor& tensor, bool) {
    // ONNX's checker takes a location that starts with # to mean "in memory".
    const bool large = byte_size(tensor) > kInlineConstantBytes;
    return large ? std::optional(ExternalPlace{"#"}) : std::nullopt;
  };
  return write_with(model, place, Names::unique);
}

}  // namespace onnxq

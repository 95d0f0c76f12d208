#include "graph/schema.h"

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <set>

#include "core/text.h"
#include "graph/annotations.h"
#include "graph/proto.h"

namespace onnxq {
namespace {

constexpr int kOldestOpset = 7;

const onnx::OpSchema* find_schema(const std::string& op, const std::string& domain, int opset) {
  return onnx::OpSchemaRegistry::Schema(op, opset, domain);
}

void check_node(const Model& model, const Node& node, const onnx::OpSchema& schema) {
  onnx::NodeProto proto;
  proto.set_op_type(node.op);
  proto.mutable_input()->Add(node.inputs.begin(), node.inputs.end());
  proto.mutable_output()->Add(node.outputs.begin(), node.outputs.end());
  for (const auto& [name, value] : node.attributes)
    write_attribute(name, value, *proto.add_attribute());
  for (const Subgraph& subgraph : node.subgraphs) {
    onnx::AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(subgraph.attribute);
    attribute.set_type(onnx::AttributeProto::GRAPH);
    attribute.mutable_g();
  }
  try {
    schema.Verify(proto);
  } catch (const std::exception& error) {
    if (node.domain.empty() && model.opset() > newest_known_opset()) {
      fail("{} uses a feature of opset {}, and onnxq knows {} at most; export the model with that",
           describe(node), model.opset(), newest_known_opset());
    }
    fail("{} breaks ONNX's rules: {}; export the model again", describe(node),
         printable(error.what()));
  }
}

/// Shape inference in ONNX Runtime reads past the end of a weight's shape that is too short.
void check_kernel(const Model& model, const Node& node) {
  const Tensor* weight = model.constant(node.input(1));
  if (weight && weight->rank() < 3) {
    fail("{} has weight {} of shape {}, and needs one of rank 3 or more; export the model again",
         describe(node), quote(node.input(1)), format_shape(weight->shape));
  }
}

void distrust_declared_shapes(onnx::GraphProto& graph) {
  for (auto& port : *graph.mutable_input()) {
    // Some exporters write -1 for a free size, which inference would compute with.
    const ValueType type = read_type(port.type());
    if (type.element != DataType::undefined) write_type(type, *port.mutable_type());
  }
  for (auto& port : *graph.mutable_output()) {
    if (port.type().has_tensor_type()) port.mutable_type()->mutable_tensor_type()->clear_shape();
  }
  for (auto& node : *graph.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) distrust_declared_shapes(*attribute.mutable_g());
    }
  }
}

/// From this opset, a pool with `ceil_mode` leaves out a last window that starts in the padding.
/// ONNX Runtime's kernels do so at any opset, while shape inference for older ones counts it.
constexpr int kWindowsStartInsideOpset = 22;

/// Inference that leaves unknown the sizes on which the two schemas differ.
onnx::InferenceFunction agreed_sizes(const onnx::OpSchema& first, const onnx::OpSchema& second) {
  return [infer = first.GetTypeAndShapeInferenceFunction(),
          infer_again =
              second.GetTypeAndShapeInferenceFunction()](onnx::InferenceContext& context) {
    infer(context);
    const ValueType before = read_type(*context.getOutputType(0));
    for (size_t i = 0; i < context.getNumOutputs(); ++i) context.getOutputType(i)->Clear();
    infer_again(context);
    for (size_t i = 0; i < context.getNumOutputs() && before.shape; ++i) {
      ValueType type = read_type(*context.getOutputType(i));
      if (!type.shape || type.shape == before.shape || type.shape->size() != before.shape->size())
        continue;
      std::ranges::transform(*type.shape, *before.shape, type.shape->begin(),
                             [](int64_t a, int64_t b) { return a == b ? a : -1; });
      write_type(type, *context.getOutputType(i));
    }
  };
}

/// ONNX's schemas, with a Reshape that follows a computed shape at any opset and, failing that,
/// takes at least its rank from the shape's length. Without ranks, most rewrites cannot apply.
class SchemasForInference : public onnx::ISchemaRegistry {
 public:
  SchemasForInference() : reshape_(*onnx::OpSchemaRegistry::Schema("Reshape")) {
    reshape_.TypeAndShapeInferenceFunction(
        [infer = reshape_.GetTypeAndShapeInferenceFunction()](onnx::InferenceContext& context) {
          infer(context);
          const onnx::TypeProto* target = context.getInputType(1);
          const Shape length = target ? read_type(*target).shape.value_or(Shape()) : Shape();
          ValueType result = read_type(*context.getOutputType(0));
          constexpr int64_t kHighestRank = 64;
          if (result.shape || length.size() != 1 || length[0] < 0 || length[0] > kHighestRank)
            return;
          result.shape = Shape(length[0], -1);
          write_type(result, *context.getOutputType(0));
        });
    for (const char* op : {"AveragePool", "LpPool", "MaxPool"}) {
      onnx::OpSchema& pool = pools_.emplace(op, *onnx::OpSchemaRegistry::Schema(op)).first->second;
      pool.TypeAndShapeInferenceFunction(
          agreed_sizes(pool, *find_schema(op, "", kWindowsStartInsideOpset - 1)));
    }
  }

  const onnx::OpSchema* GetSchema(const std::string& op, int opset,
                                  const std::string& domain) const override {
    const onnx::OpSchema* pool = domain.empty() ? lookup(pools_, op) : nullptr;
    if (pool && opset < kWindowsStartInsideOpset) return pool;
    return op == "Reshape" && domain.empty() ? &reshape_ : find_schema(op, domain, opset);
  }

 private:
  onnx::OpSchema reshape_;
  NameMap<onnx::OpSchema> pools_;
};

void collect_types(const onnx::GraphProto& graph, NameMap<ValueType>& types) {
  for (const auto* infos : {&graph.input(), &graph.value_info(), &graph.output()}) {
    for (const auto& info : *infos) types.emplace(info.name(), read_type(info.type()));
  }
  for (const auto& node : graph.node()) {
    for (const auto& attribute : node.attribute()) collect_types(attribute.g(), types);
  }
}

/// Operators whose revisions since opset 13 did more than allow further types, optional inputs or
/// attributes with neutral defaults, with the opset of that change. Past `kReviewedOpset` any
/// revision counts as such a change.
const NameMap<int> kChangedMeaning{
    {"BatchNormalization", 14},
    {"RoiAlign", 16},
    {"GridSample", 20},
    {"DFT", 20},
    {"GroupNormalization", 21},
    {"ScatterND", 18},
    {"ScatterElements", 18},
    {"Pad", 19},
    {"Resize", 19},
    {"AveragePool", kWindowsStartInsideOpset},
    {"LpPool", kWindowsStartInsideOpset},
    {"MaxPool", kWindowsStartInsideOpset},
};
constexpr int kReviewedOpset = 24;

bool changed_meaning(const Node& node, int from, int to) {
  const int* change = lookup(kChangedMeaning, node.op);
  if (!change || to >= *change || from < *change) return false;
  // Most of these changes only added a mode.
  const auto text = [&](const char* key) { return node.attribute<std::string>(key, ""); };
  if (node.op.ends_with("Pool")) return node.attribute<int64_t>("ceil_mode", 0) != 0;
  if (node.is("Pad")) return text("mode") == "wrap";
  if (node.is("Resize")) return text("coordinate_transformation_mode") == "half_pixel_symmetric";
  if (node.op.starts_with("Scatter")) return is_one_of(text("reduction"), {"min", "max"});
  return !node.is("BatchNormalization") || node.outputs.size() > 1;
}

bool is_default(const onnx::OpSchema& schema, const std::string& name, const Attribute& value) {
  const onnx::OpSchema::Attribute* declared = lookup(schema.attributes(), name);
  onnx::AttributeProto proto;
  write_attribute(name, value, proto);
  return declared && declared->default_value.SerializeAsString() == proto.SerializeAsString();
}

bool accepts_types(const Model& model, const std::vector<std::string>& names,
                   const std::vector<onnx::OpSchema::FormalParameter>& formals,
                   NameMap<DataType>& bound) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) continue;
    const DataType type = model.type_of(names[i]).element;
    if (type == DataType::undefined) return false;
    const std::string spelling =
        "tensor(" + lowercase(onnx::TensorProto::DataType_Name(static_cast<int>(type))) + ")";
    const auto& formal = formals[std::min(i, formals.size() - 1)];
    if (std::ranges::none_of(formal.GetTypes(),
                             [&](const std::string* allowed) { return *allowed == spelling; }))
      return false;
    if (formal.GetIsHomogeneous() &&
        bound.emplace(formal.GetTypeStr(), type).first->second != type) {
      return false;
    }
  }
  return true;
}

bool means_the_same_at(const Model& model, const Node& node, int opset) {
  const onnx::OpSchema* current = find_schema(node.op, "", model.opset());
  const onnx::OpSchema* older = find_schema(node.op, "", opset);
  if (!current || !older) return false;
  if (current == older) return true;
  if (current->since_version() > kReviewedOpset || changed_meaning(node, model.opset(), opset) ||
      std::cmp_greater(node.inputs.size(), older->max_input()) ||
      (older->min_input() > 0 && node.input(older->min_input() - 1).empty()) ||
      std::cmp_greater(node.outputs.size(), older->max_output())) {
    return false;
  }
  const auto fits = [&](const auto& attribute) {
    return older->attributes().contains(attribute.first) ||
           is_default(*current, attribute.first, attribute.second);
  };
  NameMap<DataType> bound;
  return std::ranges::all_of(node.attributes, fits) &&
         accepts_types(model, node.inputs, older->inputs(), bound) &&
         accepts_types(model, node.outputs, older->outputs(), bound);
}

void lower_opset(Model& model, int floor) {
  if (model.opset() > newest_known_opset()) return;  // Any operator may have changed since.
  int lowest = std::min(floor, model.opset());
  for_each_node(model.graph, [&](const Node& node) {
    if (!node.domain.empty()) return;
    int opset = model.opset();
    while (opset > lowest && means_the_same_at(model, node, opset - 1)) --opset;
    lowest = opset;
  });
  if (lowest == model.opset()) return;
  for_each_node(model.graph, [&](Node& node) {
    if (!node.domain.empty()) return;
    const auto& known = find_schema(node.op, "", lowest)->attributes();
    std::erase_if(node.attributes, [&](const auto& entry) { return !known.contains(entry.first); });
  });
  model.opsets[""] = lowest;
}

/// From the table of releases in ONNX's Versioning.md; 0 for a newer opset than it lists.
int64_t ir_version_for(const std::string& domain, int opset) {
  if (domain == "ai.onnx.ml") return opset <= 2 ? 6 : opset <= 5 ? opset + 5 : 0;
  if (!domain.empty()) return 4;
  const std::map<int, int64_t> last_opsets{{9, 4},  {10, 5},  {11, 6},  {14, 7},  {18, 8},
                                           {20, 9}, {22, 10}, {23, 11}, {24, 12}, {26, 13}};
  const auto release = last_opsets.lower_bound(opset);
  return release == last_opsets.end() ? 0 : release->second;
}

}  // namespace

int newest_known_opset() {
  return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
}

void settle_opset(Model& model) {
  const bool imports_onnx = !model.opsets.emplace("", kOldestOpset).second;
  for_each_node(model.graph, [&](const Node& node) {
    if (!node.domain.empty()) return;
    if (!imports_onnx)
      fail("it has {} but imports no ONNX opset; export the model again", describe(node));
    if (model.opset() < kOldestOpset &&
        find_schema(node.op, "", model.opset()) != find_schema(node.op, "", kOldestOpset)) {
      fail("it uses opset {}, and ONNX Runtime needs {} or later; export it with a newer opset",
           model.opset(), kOldestOpset);
    }
  });
  model.opsets[""] = std::max(model.opset(), kOldestOpset);
}

void check_model(const Model& model) {
  if (model.graph.outputs.empty()) fail("its graph has no outputs; export the model again");
  for_each_node(model.graph, [&](const Node& node) {
    const int* version = lookup(model.opsets, node.domain);
    const onnx::OpSchema* schema = version ? find_schema(node.op, node.domain, *version) : nullptr;
    if (schema && !schema->deprecated()) check_node(model, node, *schema);
    if (node.is_any({"Conv", "ConvTranspose"})) check_kernel(model, node);
  });
}

bool allows_float16(const Model& model, const Node& node, std::optional<size_t> input) {
  const onnx::OpSchema* schema =
      node.domain.empty() ? find_schema(node.op, "", model.opset()) : nullptr;
  if (!schema) return false;
  const auto& formals = input ? schema->inputs() : schema->outputs();
  return !formals.empty() &&
         std::ranges::any_of(formals[std::min(input.value_or(0), formals.size() - 1)].GetTypes(),
                             [](const std::string* type) { return *type == "tensor(float16)"; });
}

void infer_types(Model& model) {
  onnx::ModelProto proto = write_skeleton(model);
  distrust_declared_shapes(*proto.mutable_graph());
  static const SchemasForInference schemas;
  try {
    onnx::shape_inference::InferShapes(proto, &schemas,
                                       onnx::ShapeInferenceOptions(false, 0, true));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // What was inferred up to the failure holds. The runtime decides whether the model is valid.
  }
  model.types.clear();
  collect_types(proto.graph(), model.types);
}

void minimize_versions(Model& model, int floor) {
  onnx::ModelProto header;
  // Functions that could not be inlined tie the model to its opsets.
  if (!header.ParseFromString(model.header) || !header.functions().empty()) return;
  lower_opset(model, floor);
  std::set<std::string> used{""};
  for_each_node(model.graph, [&](const Node& node) { used.insert(node.domain); });
  std::erase_if(model.opsets, [&](const auto& entry) { return !used.contains(entry.first); });
  int64_t needed = std::min(ir_version_of_annotations(model), model.ir_version);
  for (const auto& [domain, opset] : model.opsets) {
    const int64_t version = ir_version_for(domain, opset);
    needed = std::max(needed, version == 0 ? model.ir_version : version);
  }
  model.ir_version = needed;
}

}  // namespace onnxq

#include "graph/model.h"

#include "core/text.h"

namespace onnxq {
namespace {

const std::string& name_at(const std::vector<std::string>& names, size_t slot) {
  static const std::string none;
  return slot < names.size() ? names[slot] : none;
}

}  // namespace

const std::string& Node::input(size_t slot) const { return name_at(inputs, slot); }
const std::string& Node::output(size_t slot) const { return name_at(outputs, slot); }

std::string NameTable::fresh(const std::string& stem, std::string_view suffix) {
  const std::string wanted = stem + std::string(suffix);
  std::string name = wanted;
  while (!reserve(name)) name = fmt::format("{}_{}{}", stem, ++last_number_[wanted], suffix);
  return name;
}

const Tensor* Model::float_constant(const std::string& name) const {
  const Tensor* tensor = constant(name);
  return tensor && tensor->type == DataType::float32 ? tensor : nullptr;
}

std::optional<float> Model::scalar(const std::string& name) const {
  const Tensor* tensor = float_constant(name);
  if (!tensor || tensor->size() != 1) return std::nullopt;
  return tensor->values<float>()[0];
}

ValueType Model::type_of(const std::string& name) const {
  if (const Tensor* tensor = constant(name)) return {tensor->type, tensor->shape};
  const ValueType* type = lookup(types, name);
  return type ? *type : ValueType{};
}

std::optional<int> Model::rank_of(const std::string& name) const {
  return type_of(name).shape.transform([](const Shape& s) { return static_cast<int>(s.size()); });
}

std::vector<std::string> all_reads(const Node& node) {
  std::vector<std::string> names = node.inputs;
  for (const Subgraph& subgraph : node.subgraphs) {
    for_each_node(subgraph.graph, [&](const Node& inner) {
      names.insert(names.end(), inner.inputs.begin(), inner.inputs.end());
    });
  }
  std::erase(names, "");
  return names;
}

const std::string& user_name(const Node& node) {
  return node.sources.empty() ? node.name : node.sources.front();
}

const std::string& user_name(const Model& model, const std::string& name) {
  const TensorOrigin* origin = lookup(model.origins, name);
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): names live in the model.
  return origin ? origin->source : name;
}

std::string describe(const Node& node) {
  return fmt::format("{} node {}", printable(node.op), quote(user_name(node)));
}

}  // namespace onnxq

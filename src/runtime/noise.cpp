#include "runtime/noise.h"

#include "graph/edit.h"
#include "graph/schema.h"
#include "runtime/probe.h"

namespace onnxq {
namespace {

bool draws_noise(const Node& node) {
  return node.is_any({"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"});
}

void append_fixed_noise(Model& model, const Node& node, std::vector<Node>& nodes) {
  std::string like = node.input(0);
  if (like.empty()) {
    const TensorBuffer zeros = allocate_tensor(DataType::uint8, node.attribute("shape", Shape()));
    std::ranges::fill(zeros.bytes, std::byte{0});
    like = add_constant(model, "onnxq_noise_shape", "", zeros.tensor);
  }
  const bool is_normal = node.op.contains("Normal");
  nodes.push_back(
      make_noise_node(model, like, is_normal, std::hash<std::string>()(user_name(node))));
  const float shift = node.attribute(is_normal ? "mean" : "low", 0.0F);
  const float scale =
      is_normal ? node.attribute("scale", 1.0F) : node.attribute("high", 1.0F) - shift;
  std::string values = nodes.back().output();
  for (const auto& [op, operand] : {std::pair{"Mul", scale}, {"Add", shift}}) {
    values = append_node(model, nodes, op,
                         {values, add_constant(model, "onnxq_noise", op, make_scalar(operand))},
                         "onnxq_noise");
  }
  const DataType type = model.type_of(node.output()).element;
  nodes.push_back(make_node(model, "Cast", {values}, node.output(), &node));
  nodes.back().attributes["to"] =
      static_cast<int64_t>(is_floating(type) ? type : DataType::float32);
}

}  // namespace

bool has_noise(const Model& model) {
  bool found = false;
  for_each_node(model.graph, [&](const Node& node) { found |= draws_noise(node); });
  return found;
}

Model with_fixed_noise(Model model) {
  infer_types(model);
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    draws_noise(node) ? append_fixed_noise(model, node, nodes) : nodes.push_back(std::move(node));
  });
  return model;
}

uint64_t noise_seed(const Sample& sample) {
  if (sample.empty()) return 0;
  constexpr size_t kMostBytes = 4096;
  const std::span<const std::byte> bytes = sample.front().tensor.bytes();
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(bytes.data()), std::min(bytes.size(), kMostBytes)});
}

}  // namespace onnxq

// Short ways to write the nodes around a fused attention.
#pragma once

#include "graph/edit.h"

namespace onnxq {

/// Silences a score, and leaves room for that score in float16.
constexpr float kHalfMask = -1e4F;

class NodeWriter {
 public:
  explicit NodeWriter(Model& model) : model_(model) {}

  std::vector<Node> nodes;

 protected:
  std::string add(const std::string& op, std::vector<std::string> inputs,
                  std::map<std::string, Attribute> attributes = {}) {
    std::string output = append_node(model_, nodes, op, std::move(inputs), "attention_" + op);
    nodes.back().attributes = std::move(attributes);
    return output;
  }

  /// ONNX cannot infer the type of its output.
  std::string add_contrib(Node node, int64_t width) {
    move_to_contrib_domain(model_, node);
    model_.types[node.output()] = {DataType::float32, Shape{-1, -1, width}};
    return nodes.emplace_back(std::move(node)).output();
  }

  std::string constant(Tensor value) {
    return add_constant(model_, "attention", "_constant", std::move(value));
  }
  std::string integers(std::vector<int64_t> values) {
    return constant(make_vector(std::move(values)));
  }
  std::string cast(const std::string& name, DataType type) {
    return add("Cast", {name}, {{"to", static_cast<int64_t>(type)}});
  }
  std::string size_of(const std::string& name, int64_t axis) {
    return add("Shape", {name}, {{"start", axis}, {"end", axis + 1}});
  }
  std::string joined(std::vector<std::string> sizes) {
    return add("Concat", std::move(sizes), {{"axis", int64_t{0}}});
  }

  Model& model_;
};

}  // namespace onnxq

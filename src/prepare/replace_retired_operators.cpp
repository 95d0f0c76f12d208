// ONNX's experimental operators were removed from the standard, but ONNX Runtime still loads them
// up to opset 9. Their definitions are in its core/graph/contrib_ops/onnx_deprecated_operators.cc.
#include <limits>

#include "core/text.h"
#include "graph/edit.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

/// Appends the steps that stand for one node.
struct Steps {
  Model& model;
  const Node& origin;
  std::vector<Node>& nodes;

  std::string apply(const char* op, std::vector<std::string> inputs,
                    std::map<std::string, Attribute> attributes = {}) const {
    std::string output =
        append_node(model, nodes, op, std::move(inputs), origin.output() + "_" + op, &origin);
    nodes.back().attributes = std::move(attributes);
    return output;
  }
  std::string constant(const Tensor& value) const {
    const DataType type = model.type_of(origin.input(0)).element;
    return add_constant(model, origin.name, "_constant",
                        is_floating(type) ? convert(value, type) : value);
  }
  std::string scalar(const char* key, float fallback) const {
    return constant(make_scalar(origin.attribute(key, fallback)));
  }
};

/// Sizes are (left, top, right, bottom) in `border`, and (height, width) in `scale`.
void crop(const Steps& steps) {
  using Sizes = std::vector<int64_t>;
  const Sizes border = steps.origin.attribute("border", Sizes());
  const Sizes scale = steps.origin.attribute("scale", Sizes());
  if (border.size() != 4 || (!scale.empty() && scale.size() != 2))
    fail("{} needs 4 borders, and 2 sizes or none; export the model again", describe(steps.origin));
  const auto end = [&](size_t axis) {
    const int64_t margin = border[3 - axis];
    if (!scale.empty()) return border[1 - axis] + scale[axis];
    return margin > 0 ? -margin : int64_t{std::numeric_limits<int32_t>::max()};
  };
  steps.apply("Slice", {steps.origin.input(0)},
              {{"starts", Sizes{border[1], border[0]}},
               {"ends", Sizes{end(0), end(1)}},
               {"axes", Sizes{2, 3}}});
}

void normalize_mean_and_variance(const Steps& steps) {
  const Node& node = steps.origin;
  std::vector<int64_t> axes{0, 2, 3};
  if (node.attribute<int64_t>("across_channels", 0) != 0) axes = {0, 1, 2, 3};
  if (node.attribute<int64_t>("normalize_variance", 1) != 0) {
    steps.apply("MeanVarianceNormalization", {node.input(0)}, {{"axes", axes}});
  } else {
    steps.apply("Sub",
                {node.input(0), steps.apply("ReduceMean", {node.input(0)}, {{"axes", axes}})});
  }
}

/// Returns false if the operator is not a retired one.
bool respell(const Steps& steps) {
  const Node& node = steps.origin;
  const std::string& x = node.input(0);
  if (node.is("Affine")) {
    steps.apply("Add",
                {steps.apply("Mul", {x, steps.scalar("alpha", 1)}), steps.scalar("beta", 0)});
  } else if (node.is_any({"ImageScaler", "Scale"})) {
    const std::string scaled = steps.apply("Mul", {x, steps.scalar("scale", 1)});
    const auto bias = node.attribute("bias", std::vector<float>());
    if (!bias.empty())
      steps.apply("Add", {scaled, steps.constant(make_tensor({std::ssize(bias), 1, 1}, bias))});
  } else if (node.is_any({"ParametricSoftplus", "ScaledTanh"})) {
    const std::string inner = steps.apply(node.is("ScaledTanh") ? "Tanh" : "Softplus",
                                          {steps.apply("Mul", {x, steps.scalar("beta", 1)})});
    steps.apply("Mul", {inner, steps.scalar("alpha", 1)});
  } else if (node.is("DynamicSlice")) {
    steps.apply("Slice", node.inputs);
  } else if (node.is("Crop")) {
    crop(steps);
  } else if (node.is("MeanVarianceNormalization") && steps.model.opset() < 9) {
    normalize_mean_and_variance(steps);
  } else {
    return false;
  }
  return true;
}

}  // namespace

void replace_retired_operators(Model& model) {
  constexpr int kRetiredAt = 10;
  if (model.opset() >= kRetiredAt) return;
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    if (node.outputs.size() != 1 || node.input(0).empty() || !respell({model, node, nodes}))
      return nodes.push_back(std::move(node));
    nodes.back().outputs = node.outputs;
  });
}

}  // namespace onnxq

#include "plan/coverage.h"

#include "graph/layer.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

/// Pairs on the float inputs and outputs of an operator that has no rule, or breaks its rule.
Behavior generic_behavior(const Model& model, const Node& node) {
  const DataType written = model.type_of(node.output()).element;
  if (!node.subgraphs.empty() || is_quantize(node) || is_dequantize(node) ||
      node.is_any({"Cast", "CastLike", "Shape", "Size", "Range", "NonMaxSuppression"}) ||
      written == DataType::undefined)
    return {};
  Behavior behavior{.role = Role::arithmetic, .needs_output_codes = written == DataType::float32};
  behavior.normalizes = node.is_any(
      {"BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization"});
  // The further inputs of these are settings, not data.
  const size_t slots = node.is_any({"Clip", "Dropout", "Pad", "Resize"}) ? 1
                       : behavior.normalizes                             ? 2
                                                                         : node.inputs.size();
  for (size_t slot = 0; slot < slots; ++slot) {
    if (model.type_of(node.input(slot)).element == DataType::float32) behavior.data.push_back(slot);
  }
  return behavior.data.empty() ? Behavior() : behavior;
}

}  // namespace

bool is_insisted_on(const Scheme& scheme, const Node& node) {
  return scheme.is_calibrated() &&
         (scheme.coverage == Coverage::everything ||
          (scheme.selection.chooses(node) && !is_weighted(node) && !node.is_any({"Relu", "Clip"})));
}

Behavior behavior_under(const Scheme& scheme, const Model& model, const Index& index,
                        const Node& node) {
  const Target& target = scheme.target;
  Behavior behavior = behavior_on(target, model, node, scheme.activation_type);
  const bool is_layer = behavior.role == Role::layer;
  if (is_insisted_on(scheme, node)) {
    const bool cannot_fold =
        behavior.role == Role::clamp && index.sole_consumer(node.input(0)) != &node;
    if (is_layer) {
      behavior.needs_output_codes = true;
      if (as_layer(model, node)) behavior.objection = {};
    } else if (behavior.role == Role::none || cannot_fold ||
               (!behavior.objection.empty() && !target.fuses_between_pairs)) {
      behavior = generic_behavior(model, node);
    }
  } else if (!is_layer && scheme.coverage == Coverage::layer_inputs) {
    behavior = {};
  }
  if (scheme.layout.format != Format::qlinear) return behavior;
  // QLinearMatMul always writes codes. Inside the model that would cost precision for nothing.
  if (node.is("Conv") || (node.is("MatMul") && index.is_output(node.output())))
    behavior.needs_output_codes = true;
  if (target.has_contrib_operators) return behavior;
  if (node.is("Gemm")) behavior.objection = "ONNX has no standard integer Gemm";
  if (behavior.role == Role::arithmetic) behavior = {};
  return behavior;
}

}  // namespace onnxq

#include <cmath>

#include "core/text.h"
#include "emit/passes.h"
#include "graph/index.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

/// The encoding in the model itself by which a node reads an input, if it reads it through a DQ.
std::optional<Encoding> encoding_at(const Model& model, const Index& index, const Node& node,
                                    size_t slot) {
  const Node* source = index.producer(node.input(slot));
  return source && is_dequantize(*source) ? read_encoding(model, *source) : std::nullopt;
}

void check_scales(const Model& model, const Node& step) {
  const Tensor* scales = model.float_constant(step.input(1));
  const auto is_usable = [](float scale) { return std::isfinite(scale) && scale > 0; };
  if (!scales || !std::ranges::all_of(scales->values<float>(), is_usable))
    fail_internal("{} has a scale that is not a positive number", describe(step));
  const Tensor* codes = model.constant(step.input(0));
  const std::optional<Encoding> encoding = read_encoding(model, step);
  if (codes && encoding && encoding->axis &&
      layout_around(codes->shape, encoding->axis).channels != encoding->scales.size())
    fail_internal("{} has not one scale for each channel", describe(step));
}

/// A kernel adds the bias's codes to the products of the other two's, without rescaling.
void check_bias(const Model& model, const Index& index, const Node& layer) {
  const std::optional<Encoding> input = encoding_at(model, index, layer, 0);
  const std::optional<Encoding> weight = encoding_at(model, index, layer, 1);
  const std::optional<Encoding> bias = encoding_at(model, index, layer, 2);
  if (!input || !weight || !bias) return;
  if (bias->scales != bias_encoding(*weight, input->scale()).scales) {
    fail_internal("the bias of {} has another scale than its input's times its weight's",
                  describe(layer));
  }
}

void check_coded_inputs(const Model& model, const Plan& plan, const Index& index,
                        const Node& node) {
  for (const size_t slot : plan.of(node).coded_inputs) {
    const ActivationPlan* left_out = lookup(plan.activations, node.input(slot));
    if (left_out && left_out->is_fused_away && !plan.layout.writes_fused_pairs) continue;
    if (!encoding_at(model, index, node, slot))
      fail_internal("input {} of {} is not dequantized", slot, describe(node));
  }
}

}  // namespace

void check_pairs(const Model& model, const Plan& plan) {
  const Index index(model.graph);
  for (const Node* node : index.nodes()) {
    if (node->sources.empty() && (is_quantize(*node) || is_dequantize(*node)))
      check_scales(model, *node);
    const NodePlan& decision = plan.of(*node);
    if (decision.execution != Execution::integer) continue;
    check_coded_inputs(model, plan, index, *node);
    const Encoding* bias = lookup(decision.constants, 2);
    if (bias && bias->codes.type == DataType::int32) check_bias(model, index, *node);
  }
}

}  // namespace onnxq

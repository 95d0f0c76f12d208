#include "emit/emit.h"

#include <ranges>

#include "emit/passes.h"
#include "graph/edit.h"
#include "graph/schema.h"
#include "plan/qdq_nodes.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

/// ONNX's own Q and DQ take 4 and 16 bits, float8 and float16 scales by opset 21.
bool needs_new_pairs(const Plan& plan) {
  const auto is_new = [&](const Encoding& encoding) {
    return plan.layout.half_tensors || encoding.codes.type == DataType::float8 ||
           bit_width(encoding.codes.type) == 4 || bit_width(encoding.codes.type) == 16;
  };
  const auto has_new_constant = [&](const NodePlan& decision) {
    return decision.restore == Restore::dequantize &&
           std::ranges::any_of(std::views::values(decision.constants), is_new);
  };
  return std::ranges::any_of(std::views::values(plan.nodes), has_new_constant) ||
         std::ranges::any_of(std::views::values(plan.activations), is_new,
                             &ActivationPlan::encoding);
}

void use_contrib_pairs(Model& model) {
  infer_types(model);  // ONNX cannot infer through them afterwards.
  for_each_node(model.graph, [&](Node& node) {
    if (node.sources.empty() && (is_quantize(node) || is_dequantize(node)))
      move_to_contrib_domain(model, node);
  });
}

}  // namespace

Model emit(const Model& prepared, const Plan& plan) {
  const Layout& layout = plan.layout;
  Model model = prepared;
  for (const auto& [name, values] : plan.biases) model.constants[name] = values;
  write_weight_kernels(model, plan);
  write_pairs(model, plan);
  check_pairs(model, plan);
  if (layout.format == Format::qlinear) lower_to_qlinear(model, plan);
  if (layout.dedicated_pairs) dedicate_pairs(model, plan);
  if (layout.guards_fusion) add_fusion_guards(model, plan);
  if (layout.shares_codes) share_codes(model);
  if (layout.offsets_weights) offset_weights(model);
  if (layout.spells_zero_points) spell_zero_points(model);
  remove_dead_code(model);
  if (layout.contrib_ops) {
    use_contrib_pairs(model);
  } else if (needs_new_pairs(plan)) {
    raise_opset(model, kWideCodesOpset);
  }
  if (layout.half_tensors) narrow_to_float16(model, plan);
  return model;
}

bool has_twin(const Plan& plan) {
  return plan.layout.format != Format::qdq ||
         std::ranges::any_of(std::views::values(plan.activations), &ActivationPlan::is_fused_away);
}

Model emit_to_measure(const Runtime& runtime, const Model& prepared, const Plan& plan) {
  if (runtime.integers != Integers::simulated || !has_twin(plan)) return emit(prepared, plan);
  Plan twin = plan;
  twin.layout.writes_fused_pairs = false;
  return emit_qdq(prepared, std::move(twin));
}

Model emit_qdq(const Model& prepared, Plan plan) {
  plan.layout.format = Format::qdq;
  return emit(prepared, plan);
}

}  // namespace onnxq

#include "analyze/fallback_reasons.h"

#include <fmt/format.h>

#include "graph/layer.h"
#include "plan/operators.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

using Reason = std::optional<std::string>;

const Node* dequantizer(const Index& index, const std::string& tensor) {
  const Node* node = index.producer(tensor);
  return node && is_dequantize(*node) ? node : nullptr;
}

bool is_weight(const Model& model, const Index& index, const Node& dq) {
  const Node* q = index.producer(dq.input(0));
  return model.constant(q ? q->input(0) : dq.input(0)) != nullptr;
}

Reason check_layer(const Model& model, const Index& index, const Node& node) {
  const Node* weight = index.producer(node.input(1));
  const Node* cast = weight && weight->is("Mul") ? index.producer(weight->input(0)) : nullptr;
  if (cast && cast->is("Cast") && model.constant(cast->input(0)))
    return "it is a float layer whose int8 weight is restored once, at load";
  const Node* dq = dequantizer(index, node.input(1));
  if (dequantizer(index, node.input(0))) return dq ? Reason() : "its second input is not quantized";
  if (!dq) return "it is not quantized";
  return is_weight(model, index, *dq) ? "only its weight is quantized, and is restored on every run"
                                      : "its first input is not quantized";
}

Reason check_inputs(const Model& model, const Index& index, const Node& node,
                    const Behavior& behavior) {
  for (const size_t slot : behavior.data) {
    const Node* dq = dequantizer(index, node.input(slot));
    if (!dq) return "one of its inputs is not quantized";
    const std::optional<Encoding> encoding = read_encoding(model, *dq);
    if (!encoding || bit_width(encoding->codes.type) != 8)
      return "the kernels take only 8-bit integers with constant scales";
    if (encoding->axis && !(is_weighted(node) && slot == 1))
      return "the kernels take a scale per channel only for a layer's weight";
  }
  return std::nullopt;
}

Reason check_output(const Model& model, const Index& index, const Node& node,
                    const Behavior& behavior) {
  const Node* next = index.sole_consumer(node.output());
  if (next && next->is_any({"Relu", "Clip"})) {
    const Behavior clamp = behavior_of(model, *next);
    next = index.sole_consumer(next->output());
    const std::optional<Encoding> encoding =
        next && is_quantize(*next) ? read_encoding(model, *next) : std::nullopt;
    if (encoding &&
        (encoding->range().lowest < clamp.lower || encoding->range().highest > clamp.upper))
      return "the range of its output is wider than the Relu or Clip after it allows";
  }
  if (next && is_quantize(*next)) {
    const Node* dq = dequantizer(index, node.input(0));
    if (behavior.role == Role::movement && dq &&
        read_encoding(model, *dq) != read_encoding(model, *next))
      return "its input and output differ in scale or zero point";
    return std::nullopt;
  }
  if (!behavior.needs_output_codes) return std::nullopt;
  return std::ranges::any_of(index.consumers(node.output()),
                             [](const Node* n) { return is_quantize(*n); })
             ? "its output must have one QuantizeLinear as its only reader"
             : "its output is not quantized";
}

bool touches_signed_activations(const Model& model, const Index& index, const Node& node) {
  std::vector<const Node*> around{index.sole_consumer(node.output())};
  for (const std::string& input : node.inputs) around.push_back(dequantizer(index, input));
  return std::ranges::any_of(around, [&](const Node* n) {
    if (!n || !(is_quantize(*n) || (is_dequantize(*n) && !is_weight(model, index, *n))))
      return false;
    const std::optional<Encoding> encoding = read_encoding(model, *n);
    return encoding && encoding->codes.type == DataType::int8;
  });
}

}  // namespace

std::string fallback_reason(const Model& model, const Index& index, const Node& node) {
  const Target& target = target_named(TargetName::ort_cpu);
  Behavior behavior = behavior_on(target, model, node);
  if (behavior.role == Role::rescale && node.is("Mul")) behavior = {Role::arithmetic, {0, 1}};
  const bool has_kernel = behavior.role == Role::layer || behavior.role == Role::arithmetic ||
                          behavior.role == Role::movement;
  if (!has_kernel || !find_kernel(target, Form::integer, node))
    return "the runtime has no integer kernel for it";
  if (!is_weighted(node) && !behavior.objection.empty()) return std::string(behavior.objection);
  const Reason broken = (is_weighted(node) ? check_layer(model, index, node) : std::nullopt)
                            .or_else([&] { return check_inputs(model, index, node, behavior); })
                            .or_else([&] { return check_output(model, index, node, behavior); });
  if (broken) return *broken;
  if (touches_signed_activations(model, index, node))
    return "its activations are int8, and x86 fuses reliably only with uint8";
  if (node.is("Gemm") && model.constant(node.input(2))) return "its bias is not int32";
  const Node* next = index.sole_consumer(node.output());
  if (node.is("MatMul") && next && next->is("Add"))
    return "the runtime merged it with the float Add after it into a Gemm";
  return "the runtime did not fuse it, though it meets the known conditions";
}

}  // namespace onnxq

#include "report/describe.h"

#include <ranges>

#include "analyze/model_form.h"
#include "analyze/oldest_runtime.h"
#include "analyze/target_rules.h"
#include "analyze/web_import.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "plan/operators.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

bool is_dequantized(const Index& index, const std::string& tensor) {
  const Node* source = index.producer(tensor);
  return source && is_dequantize(*source);
}

/// Whether the tensor goes into a Q, directly or through a clamp.
bool becomes_codes(const Plan& plan, const Index& index, const std::string& tensor) {
  return plan.activations.contains(tensor) ||
         std::ranges::any_of(index.consumers(tensor), [&](const Node* reader) {
           return is_quantize(*reader) || (reader->is_any({"Clip", "Relu"}) &&
                                           becomes_codes(plan, index, reader->output()));
         });
}

/// Whether a layer that the user's model had already quantized runs in integers. ONNX Runtime has
/// no integer Conv with a float result.
bool keeps_its_own_pairs(const Plan& plan, const Index& index, const Node& layer) {
  return is_dequantized(index, layer.input(0)) && is_dequantized(index, layer.input(1)) &&
         (!layer.is("Conv") || !plan.layout.guards_fusion ||
          becomes_codes(plan, index, layer.output()));
}

std::vector<LayerReport> report_layers(const Model& model, const Plan& plan) {
  std::vector<LayerReport> layers;
  const Index index(model.graph);
  for (const Node* node : index.nodes()) {
    // A product that a rewrite added with a fixed matrix is no layer of the user's.
    if (!has_weights(*node) ||
        (node->sources.empty() && plan.of(*node).constants.empty() && node->is("MatMul")))
      continue;
    const NodePlan& decision = plan.of(*node);
    const bool integer =
        decision.execution != Execution::floating || keeps_its_own_pairs(plan, index, *node);
    const std::shared_ptr<const NameSet>& halves = plan.layout.half_tensors;
    const int float_bits = halves && halves->contains(user_name(model, node->output())) ? 16 : 32;
    const int bits = !decision.constants.empty()
                         ? bit_width(decision.constants.begin()->second.codes.type)
                     : integer || is_dequantized(index, node->input(1)) ? 8
                                                                        : float_bits;
    const ActivationPlan* coded = lookup(plan.activations, node->input(0));
    const Encoding* input = lookup(decision.converted_inputs, 0);
    if (!input && coded) input = &coded->encoding;
    layers.push_back({user_name(*node), node->op, integer, bits, decision.reason,
                      !integer ? float_bits
                      : input  ? bit_width(input->codes.type)
                               : 8});
  }
  return layers;
}

std::vector<FloatConstant> report_float_constants(const Model& quantized) {
  const Index index(quantized.graph);
  uint64_t total = 0;
  std::vector<FloatConstant> found;
  const auto consider = [&](const std::string& name, const Tensor& tensor) {
    total += byte_size(tensor);
    // Scales have one long axis, or are read by a kernel along with codes.
    const auto reads_scales = [&](const Node* reader) {
      return is_one_of(reader->op, {"MatMulNBits", "QMoE"}) || is_dequantize(*reader);
    };
    const bool is_flat =
        std::ranges::count_if(tensor.shape, [](int64_t size) { return size > 1; }) < 2;
    const bool may_be_scales =
        name.ends_with("_step") || name.ends_with("_scale") || name.ends_with("_zero");
    if (is_floating(tensor.type) && tensor.size() >= kLargeWeight && !(is_flat && may_be_scales) &&
        std::ranges::none_of(index.consumers(name), reads_scales))
      found.push_back({user_name(quantized, name), byte_size(tensor)});
  };
  for (const auto& [name, tensor] : quantized.constants) consider(name, tensor);
  for (const Port& port : quantized.graph.inputs) {
    if (port.default_value) consider(port.name, *port.default_value);
  }
  constexpr uint64_t kNoticeableShare = 200;
  std::erase_if(found,
                [&](const FloatConstant& entry) { return entry.bytes * kNoticeableShare < total; });
  std::ranges::sort(found, [](const FloatConstant& a, const FloatConstant& b) {
    return std::tie(b.bytes, a.name) < std::tie(a.bytes, b.name);
  });
  return found;
}

}  // namespace

void describe_result(const Runtime& runtime, const Quantization& result, const Model& quantized,
                     QuantizeReport& report) {
  const Scheme& scheme = result.options.scheme;
  report.opset = quantized.opset();
  report.ir_version = quantized.ir_version;
  report.oldest_runtime = oldest_runtime(quantized, runtime.version, scheme.target.name);
  if (scheme.target.name == TargetName::webgpu) report.web_import = web_import_for(quantized);
  report.target = scheme.target.name;
  report.form = scheme.is_calibrated()      ? choice_name(scheme.layout.format)
                : scheme.form == Form::half ? choice_name(FloatType::float16)
                : is_dynamic(scheme.form)   ? choice_name(ModelForm::dynamic)
                                            : choice_name(ModelForm::weights_only);
  report.form_reason = result.form_reason;
  report.float_type = scheme.layout.half_tensors ? FloatType::float16 : FloatType::float32;
  report.method = result.variant->method;
  report.held_out_samples = result.held_out ? result.held_out->size() : 0;
  report.steps = result.steps;
  report.alternatives = result.alternatives;
  report.layers = report_layers(result.model(), result.plan);
  if (scheme.strip_inner_pairs) report.stripped_pairs = result.plan.stripped_pairs;
  if (scheme.form != Form::half) report.float_constants = report_float_constants(quantized);
  report.violations = check_target(quantized, scheme.target);
}

}  // namespace onnxq

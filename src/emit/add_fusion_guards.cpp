#include <set>

#include "emit/passes.h"
#include "graph/edit.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "plan/operators.h"
#include "plan/qdq_nodes.h"

namespace onnxq {
namespace {

bool is_dequantized(const MutableIndex& index, const std::string& name) {
  const Node* producer = index.producer(name);
  return producer && is_dequantize(*producer);
}

/// Whether a Q reads the tensor, directly or after a clamp.
bool is_quantized(const MutableIndex& index, const std::string& name) {
  const Node* reader = index.sole_consumer(name);
  if (reader && reader->is_any({"Relu", "Clip"})) reader = index.sole_consumer(reader->output());
  return reader && is_quantize(*reader);
}

/// With static shapes, MatMulAddFusion turns a MatMul and its vector bias into a Gemm, whose float
/// bias keeps it from an integer kernel. It leaves a bias of shape [1, N] alone.
void keep_bias_apart(Model& model, Node& add, const std::string& product) {
  const std::optional<Shape> shape = model.type_of(product).shape;
  const auto is_static = [](const Port& port) {
    return port.type.shape.and_then(checked_size).has_value();
  };
  if (!shape || shape->size() < 3 ||
      !(checked_size(*shape) || std::ranges::all_of(model.graph.inputs, is_static)))
    return;
  for (std::string& name : add.inputs) {
    const Tensor* bias = model.float_constant(name);
    if (bias && bias->rank() == 1)
      name = add_constant(model, name, "_row", reshaped(*bias, {1, bias->shape[0]}));
  }
}

/// The runtime gives an integer kernel to any operator that it finds between a DQ and a Q, and even
/// quantizes a float layer there, per tensor and without regard to saturation.
bool would_be_fused(const Model& model, const Plan& plan, const MutableIndex& index,
                    const Node& node) {
  if (!is_dequantized(index, node.input(0))) return false;
  if (!is_weighted(node)) {
    const Behavior behavior = behavior_on(target_named(TargetName::ort_cpu), model, node);
    const bool computes =
        behavior.role == Role::arithmetic || !behavior.objection.empty() || node.is("DepthToSpace");
    return computes && is_quantized(index, node.output());
  }
  // The plan knows only the user's own nodes: with such a weight, the layer was quantized before.
  const Node* weight = index.producer(node.input(1));
  return !(weight && is_dequantize(*weight) &&
           (node.is("ConvTranspose") || plan.nodes.contains(weight->name)));
}

/// The runtime takes any constant that is added to an integer product for a bias with one value per
/// column, even where it would broadcast the product. Gives the slot of such a product.
std::optional<size_t> product_that_broadcasts(const Model& model, const MutableIndex& index,
                                              const Node& add) {
  const size_t slot = model.constant(add.input(0)) ? 1 : 0;
  const Tensor* addend = add.is("Add") ? model.constant(add.input(1 - slot)) : nullptr;
  const Node* product = addend ? index.producer(add.input(slot)) : nullptr;
  for (const char* op : {"Mul", "Cast"})
    product = product && product->is(op) ? index.producer(product->input(0)) : nullptr;
  if (!product || !product->is("MatMulInteger")) return std::nullopt;
  const Tensor* weight = model.constant(product->input(1));
  const bool is_bias = weight && weight->rank() > 1 && addend->rank() > 0 &&
                       addend->shape.back() == weight->shape.back() &&
                       addend->rank() <= model.rank_of(add.input(slot)).value_or(1);
  return is_bias ? std::nullopt : std::optional(slot);
}

/// From 1.26, the runtime turns a product with a dequantized weight into MatMulNBits unless it has
/// an 8-bit kernel for it. That rounds the input to 8 bits, which the plan does not say.
bool would_round_its_input(const Model& model, const MutableIndex& index, const Node& node,
                           const NodePlan& decision) {
  const Encoding* weight =
      node.is_any({"Gemm", "MatMul"}) ? lookup(decision.constants, 1) : nullptr;
  if (!weight || weight->block_size != 0 || !is_dequantized(index, node.input(1))) return false;
  const Node* source = index.producer(node.input(0));
  const bool reads_codes =
      decision.execution == Execution::integer && source && is_dequantize(*source);
  const bool is_narrow = bit_width(weight->codes.type) == 4;
  return reads_codes ? is_narrow || bit_width(code_type(model, *source)) > 8 : is_narrow;
}

/// The runtime moves a Q up through a MaxPool. After a float layer, that pool then gets an integer
/// kernel for channels-first data, which is tens of times slower than the float one.
bool would_pool_codes(const Plan& plan, const MutableIndex& index, const Node& quantize) {
  const Node* source = is_quantize(quantize) && !plan.nodes.contains(quantize.name)
                           ? index.producer(quantize.input(0))
                           : nullptr;
  return source && source->is("MaxPool") && plan.execution(*source) == Execution::floating;
}

/// The runtime folds a Pad into an AveragePool by setting `count_include_pad`. The pool may then
/// get the integer kernel, which with `ceil_mode` counts a window past the edge differently.
bool would_absorb_padding(const Plan& plan, const MutableIndex& index, const Node& pool) {
  if (plan.activations.empty() || !pool.is("AveragePool") ||
      pool.attribute<int64_t>("ceil_mode", 0) == 0)
    return false;
  const Node* source = index.producer(pool.input(0));
  return source && source->is("Pad");
}

/// Only where `expand_axes` could not do without them.
bool lists_axes(const Node& node) {
  return (node.is("Resize") && node.attributes.contains("axes")) ||
         (node.is("Pad") && !node.input(3).empty());
}

}  // namespace

void add_fusion_guards(Model& model, const Plan& plan) {
  const MutableIndex index(model.graph);
  NameMap<std::set<size_t>> to_shield;  // The slots, by node name.
  for (const Node* node : index.nodes()) {
    if (const std::optional<size_t> slot = product_that_broadcasts(model, index, *node))
      to_shield[node->name].insert(*slot);
    if (would_pool_codes(plan, index, *node) || would_absorb_padding(plan, index, *node))
      to_shield[node->name].insert(0);
    const NodePlan* decision = lookup(plan.nodes, node->name);
    if (!decision) continue;
    if (would_round_its_input(model, index, *node, *decision)) to_shield[node->name].insert(1);
    if (decision->execution == Execution::floating) {
      if (decision->coded_inputs.empty() && would_be_fused(model, plan, index, *node))
        to_shield[node->name].insert(0);
    } else if (is_weighted(*node) && index.consumers(node->output()).size() == 1) {
      Node* reader = index.consumers(node->output()).front();
      if (node->is("MatMul") && reader->is("Add")) keep_bias_apart(model, *reader, node->output());
      // It takes a clamp for part of the layer, and then fuses neither unless a Q follows.
      if (!node->is("Conv") && reader->is_any({"Relu", "Clip"})) to_shield[reader->name].insert(0);
    }
  }
  // A Sum of one input is a copy that the runtime does not see through.
  expand_nodes(model, [&](Node node, std::vector<Node>& nodes) {
    for (const size_t slot : to_shield[node.name])
      node.inputs[slot] =
          append_node(model, nodes, "Sum", {node.input(slot)}, node.input(slot) + "_float");
    // The layout pass misreads `axes`. It moves Transposes through a Sum, but not an Einsum.
    if (!plan.activations.empty() && lists_axes(node) &&
        model.type_of(node.output()).element == DataType::float32) {
      node.inputs[0] =
          append_node(model, nodes, "Einsum", {node.input(0)}, node.input(0) + "_copy");
      nodes.back().attributes["equation"] = "...->...";
    }
    nodes.push_back(std::move(node));
  });
}

}  // namespace onnxq

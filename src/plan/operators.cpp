#include "plan/operators.h"

#include <array>
#include <cmath>
#include <limits>

#include "graph/layer.h"

namespace onnxq {
namespace {

constexpr size_t kAll = std::numeric_limits<size_t>::max();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Rule {
  std::string_view op;
  Role role;
  size_t first_data = 0;
  size_t data_count = 1;
  /// Adjusts for the node's attributes and constants.
  void (*refine)(const Model&, const Node&, Behavior&) = nullptr;
};

void refine_conv(const Model& model, const Node& node, Behavior& behavior) {
  // A tracker correlates the features of two images in this way.
  const bool correlates = node.is("Conv") && !model.constant(node.input(0)) &&
                          !model.constant(node.input(1)) && node.input(2).empty();
  if (!as_layer(model, node) && !correlates)
    behavior.objection = "its weight or bias is not a float32 constant";
}

void refine_product(const Model& model, const Node& node, Behavior& behavior) {
  behavior.needs_output_codes = false;
  if (!node.input(2).empty() && !as_layer(model, node))
    behavior.objection = "its bias is not a float32 vector";
}

void refine_scaling(const Model& model, const Node& node, Behavior& behavior) {
  const size_t slot = node.is("Mul") && model.constant(node.input(0)) ? 1 : 0;
  const std::string& operand = node.input(1 - slot);
  const float value = model.scalar(operand).value_or(0);
  const float factor = node.is("Div") ? 1 / value : value;
  // The bounds keep the product with any scale far from overflow and underflow.
  if (factor > 1e-9F && factor < 1e9F &&
      model.rank_of(operand) <= model.rank_of(node.input(slot)).value_or(0)) {
    behavior = {.role = Role::rescale, .data = {slot}, .factor = factor};
  }
}

void refine_clamp(const Model& model, const Node& node, Behavior& behavior) {
  const auto bound = [&](size_t slot, float fallback) {
    return node.input(slot).empty() ? fallback : model.scalar(node.input(slot));
  };
  const std::optional<float> lower = bound(1, node.is("Relu") ? 0 : -kInfinity);
  const std::optional<float> upper = bound(2, kInfinity);
  if (!lower || !upper || !(*lower < *upper)) behavior.role = Role::none;
  behavior.lower = lower.value_or(0);
  behavior.upper = upper.value_or(0);
}

void refine_gather(const Model& model, const Node& node, Behavior& behavior) {
  if (model.constant(node.input(0)))
    behavior.role = model.float_constant(node.input(0)) ? Role::table : Role::none;
}

void refine_resize(const Model& /*model*/, const Node& node, Behavior& behavior) {
  const auto mode = node.attribute<std::string>("mode", "nearest");
  behavior.interpolates = mode != "nearest";
  if (mode == "cubic" ||
      node.attribute<std::string>("coordinate_transformation_mode", "") == "tf_crop_and_resize") {
    behavior.objection = "it makes values outside its input's range";
  }
  if (node.attributes.contains("axes"))
    behavior.objection = "the runtime misreads its `axes` between integer kernels";
}

void refine_max_pool(const Model& /*model*/, const Node& node, Behavior& behavior) {
  if (node.outputs.size() > 1) behavior.objection = "it also gives indices";
}

void refine_softmax(const Model& /*model*/, const Node& /*node*/, Behavior& behavior) {
  behavior.fixed_range = Range{0, 1};
}

template <int ChannelAxis>
void refine_holder(const Model& model, const Node& node, Behavior& behavior) {
  behavior.channel_axis = ChannelAxis;
  std::erase_if(behavior.data, [&](size_t slot) {
    const Tensor* weight = model.float_constant(node.input(slot));
    return !weight || weight->rank() < 2 || weight->size() == 0;
  });
  if (behavior.data.empty()) behavior.role = Role::none;
}

/// Each weight is [experts, out, in], and is followed by its bias.
void refine_experts(const Model& model, const Node& node, Behavior& behavior) {
  std::erase_if(behavior.data, [](size_t slot) { return slot % 2 != 0; });
  refine_holder<1>(model, node, behavior);
  // One expert may be far louder than the others, and then it is they that need scales.
  behavior.channel_axis.reset();
}

constexpr auto kRules = std::to_array<Rule>({
    {"Conv", Role::layer, 0, 2, refine_conv},
    {"ConvTranspose", Role::layer, 0, 2, refine_conv},
    {"Gemm", Role::layer, 0, 2, refine_product},
    {"MatMul", Role::layer, 0, 2, refine_product},

    {"Einsum", Role::holder, 0, kAll, refine_holder<-1>},
    {"GRU", Role::holder, 1, 2, refine_holder<1>},
    {"LSTM", Role::holder, 1, 2, refine_holder<1>},
    {"RNN", Role::holder, 1, 2, refine_holder<1>},
    {"com.microsoft.Attention", Role::holder, 1, 1, refine_holder<1>},
    {"com.microsoft.EmbedLayerNormalization", Role::holder, 2, 3, refine_holder<0>},
    {"com.microsoft.FusedConv", Role::holder, 1, 1, refine_holder<0>},
    {"com.microsoft.FusedGemm", Role::holder, 1, 1, refine_holder<-1>},
    {"com.microsoft.FusedMatMul", Role::holder, 1, 1, refine_holder<-1>},
    {"com.microsoft.MoE", Role::holder, 2, 5, refine_experts},
    // These have kernels only on GPUs.
    {"com.microsoft.DecoderAttention", Role::holder, 2, 2, refine_holder<1>},
    {"com.microsoft.DecoderMaskedSelfAttention", Role::holder, 1, 1, refine_holder<1>},
    {"com.microsoft.GemmFastGelu", Role::holder, 1, 1, refine_holder<-1>},
    {"com.microsoft.NhwcConv", Role::holder, 1, 1, refine_holder<0>},
    {"com.microsoft.NhwcFusedConv", Role::holder, 1, 1, refine_holder<0>},
    {"com.microsoft.PackedAttention", Role::holder, 1, 1, refine_holder<1>},

    {"Add", Role::arithmetic, 0, 2},
    {"AveragePool", Role::arithmetic},
    {"Concat", Role::arithmetic, 0, kAll},
    {"Div", Role::none, 0, 0, refine_scaling},
    {"Elu", Role::arithmetic},
    {"GlobalAveragePool", Role::arithmetic},
    {"HardSigmoid", Role::arithmetic},
    {"HardSwish", Role::arithmetic},
    {"LeakyRelu", Role::arithmetic},
    {"Mul", Role::arithmetic, 0, 2, refine_scaling},
    {"PRelu", Role::arithmetic},
    {"Sigmoid", Role::arithmetic},
    {"Softmax", Role::arithmetic, 0, 1, refine_softmax},
    {"Softplus", Role::arithmetic},
    {"Sub", Role::arithmetic, 0, 2},
    {"Tanh", Role::arithmetic},
    {"Where", Role::arithmetic, 1, 2},

    {"Clip", Role::clamp, 0, 1, refine_clamp},
    {"Relu", Role::clamp, 0, 1, refine_clamp},

    {"DepthToSpace", Role::movement},
    {"Expand", Role::movement},
    {"Flatten", Role::movement},
    {"Gather", Role::movement, 0, 1, refine_gather},
    {"GatherElements", Role::movement, 0, 1, refine_gather},
    {"MaxPool", Role::movement, 0, 1, refine_max_pool},
    {"ReduceMax", Role::movement},
    {"Reshape", Role::movement},
    {"Resize", Role::movement, 0, 1, refine_resize},
    {"Slice", Role::movement},
    {"Split", Role::movement},
    {"Squeeze", Role::movement},
    {"Tile", Role::movement},
    {"Transpose", Role::movement},
    {"Unsqueeze", Role::movement},
});

const Rule* find_rule(const Node& node) {
  const std::string op = node.domain.empty() ? node.op : node.domain + "." + node.op;
  const auto rule = std::ranges::find(kRules, op, &Rule::op);
  return rule == kRules.end() ? nullptr : &*rule;
}

}  // namespace

bool has_weights(const Node& node) {
  const Rule* rule = find_rule(node);
  return rule && (rule->role == Role::layer || rule->role == Role::holder);
}

bool holds_weights(const Model& model, const Node& node) {
  return has_weights(node) || std::ranges::any_of(node.inputs, [&](const std::string& name) {
           return model.float_constant(name) && model.rank_of(name) >= 2;
         });
}

Behavior behavior_of(const Model& model, const Node& node) {
  const Rule* rule = find_rule(node);
  if (!rule) return {};
  Behavior behavior{.role = rule->role};
  for (size_t slot = rule->first_data;
       slot < node.inputs.size() && behavior.data.size() < rule->data_count; ++slot) {
    behavior.data.push_back(slot);
  }
  if (rule->refine) rule->refine(model, node, behavior);
  return behavior;
}

Behavior behavior_on(const Target& target, const Model& model, const Node& node, DataType codes) {
  Behavior behavior = behavior_of(model, node);
  const Role role = behavior.role;
  if (role == Role::none || role == Role::table || role == Role::holder) return behavior;
  if (role != Role::layer && !find_kernel(target, Form::integer, node)) return {};
  if (role == Role::rescale && !target.rereads_codes) {
    // Elsewhere than on a CPU, the factor becomes one more operand.
    if (target.fuses_between_pairs) return {};
    behavior = {.role = Role::arithmetic, .data = {0, 1}};
  }
  if (target.averages_keep_encoding && node.is_any({"AveragePool", "GlobalAveragePool"}))
    behavior = {.role = Role::movement, .data = {0}, .interpolates = true};
  if (behavior.objection.empty())
    behavior.objection = obstacle_to(target, Form::integer, model, node, codes);
  if (role == Role::layer && !target.fuses_between_pairs)
    behavior.needs_output_codes = target.needs_pairs_of_its_own;
  return behavior;
}

}  // namespace onnxq

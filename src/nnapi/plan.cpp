// The rules are those of ANEURALNETWORKS_TENSOR_QUANT8_ASYMM before API level 29, which are the
// strictest.
#include "nnapi/plan.h"

#include <array>
#include <cmath>

#include "core/disjoint_sets.h"
#include "core/text.h"
#include "graph/edit.h"
#include "graph/flow.h"
#include "graph/index.h"
#include "graph/layer.h"
#include "nnapi/onnx2daq.h"
#include "plan/operators.h"

namespace onnxq {
namespace {

constexpr Codes kBytes{DataType::uint8, 0, 255};

enum class Constraint {
  none,
  same_encoding,  ///< Of all data inputs and the output.
  above_product,  ///< The output's scale exceeds the product of the operands'.
  fixed_encoding,
};

struct NnapiRule {
  std::string_view op;
  Constraint constraint;
  size_t operands = 1;
  float scale = 0;
  int32_t zero_point = 0;
};

constexpr size_t kEveryInput = SIZE_MAX;
constexpr auto kNnapiRules = std::to_array<NnapiRule>({
    {"Conv", Constraint::above_product, 2},
    {"Gemm", Constraint::above_product, 2},
    {"Mul", Constraint::above_product, 2},
    {"Add", Constraint::none, 2},
    {"Concat", Constraint::same_encoding, kEveryInput},
    {"AveragePool", Constraint::same_encoding},
    {"Clip", Constraint::same_encoding},
    {"GlobalAveragePool", Constraint::same_encoding},
    {"GlobalMaxPool", Constraint::same_encoding},
    {"Identity", Constraint::same_encoding},
    {"MaxPool", Constraint::same_encoding},
    {"Relu", Constraint::same_encoding},
    {"Reshape", Constraint::same_encoding},
    {"Sigmoid", Constraint::fixed_encoding, 1, 1.0F / 256, 0},
    {"Softmax", Constraint::fixed_encoding, 1, 1.0F / 256, 0},
    {"Tanh", Constraint::fixed_encoding, 1, 1.0F / 128, 128},
});

const NnapiRule* rule_for(const Model& model, const Node& node) {
  const auto rule =
      std::ranges::find_if(kNnapiRules, [&](const NnapiRule& row) { return node.is(row.op); });
  if (rule == kNnapiRules.end() || (is_weighted(node) && !as_layer(model, node))) return nullptr;
  return &*rule;
}

std::span<const std::string> operands(const Model& model, const Node& node) {
  return std::span(node.inputs)
      .first(std::min(rule_for(model, node)->operands, node.inputs.size()));
}

std::vector<const Node*> nodes_of(const Model& model, const NnapiRegion& region) {
  std::vector<const Node*> nodes;
  for (const Node& node : model.graph.nodes) {
    if (region.nodes.contains(node.name)) nodes.push_back(&node);
  }
  return nodes;
}

/// Tensors that must share an encoding, and what each such group gets.
class Groups {
 public:
  Groups(const Model& model, std::span<const Node* const> nodes, const Calibration& calibration) {
    const Index index(model.graph);
    for (const Node* node : nodes) {
      const size_t output = member(node->output());
      for (const std::string& name : operands(model, *node)) {
        const size_t input = member(name);
        if (rule_for(model, *node)->constraint == Constraint::same_encoding)
          sets_.join(input, output);
      }
    }
    std::vector<Range> ranges(sets_.size());
    for (const auto& [name, number] : members_) {
      // What a Relu or Clip cuts off needs no codes.
      const Node* reader = index.sole_consumer(name);
      if (reader && reader->is_any({"Relu", "Clip"}) && members_.contains(reader->output()))
        continue;
      const Tensor* constant = model.constant(name);
      const Range* seen = lookup(calibration.ranges, name);
      Range& range = ranges[sets_.find(number)];
      range = join(range, constant ? measure_ranges(*constant).whole() : seen ? *seen : Range());
    }
    for (const Range range : ranges) encodings_.push_back(affine_encoding(range, kBytes));
    fixed_.resize(ranges.size());
  }

  Encoding& encoding(const std::string& name) { return encodings_[group(name)]; }
  bool is_fixed(const std::string& name) { return fixed_[group(name)]; }

  void fix(const Node& node, const Encoding& fixed) {
    Encoding& current = encoding(node.output());
    const Range seen = current.range();
    const Range reach = fixed.range();
    const bool fits = is_fixed(node.output())
                          ? current == fixed
                          : current.scale() == 1 || (seen.lowest > reach.lowest - 0.05F &&
                                                     seen.highest < reach.highest + 0.05F);
    if (!fits) {
      fail(
          "NNAPI fixes the output range of {}, and a Concat makes it share that with values "
          "outside it; give --dequantize_after {}",
          describe(node), shell_word(node.output()));
    }
    current = fixed;
    fixed_[group(node.output())] = true;
  }

 private:
  size_t member(const std::string& name) {
    if (!members_.contains(name)) members_[name] = sets_.add();
    return members_[name];
  }
  size_t group(const std::string& name) { return sets_.find(members_.at(name)); }

  DisjointSets sets_;
  NameMap<size_t> members_;
  std::vector<Encoding> encodings_;
  std::vector<bool> fixed_;
};

/// Raises scales until every product rule holds. Returns the node that last needed that, if any.
const Node* raise_scales(const Model& model, std::span<const Node* const> nodes, Groups& groups) {
  const Node* raised = nullptr;
  for (const Node* node : nodes) {
    if (rule_for(model, *node)->constraint != Constraint::above_product) continue;
    const float input = groups.encoding(node->input(0)).scale();
    Encoding& other = groups.encoding(node->input(1));
    if (const std::optional<Layer> layer = as_layer(model, *node))
      make_room_for_bias(other, input, bias_values(*layer));
    // The margin outlasts a reader that multiplies in another precision.
    const float product = input * other.scale();
    float& scale = groups.encoding(node->output()).scales[0];
    if (scale > product * 1.0001F && std::isfinite(scale)) continue;
    raised = node;
    if (!groups.is_fixed(node->output())) scale = product * 1.001F;
  }
  return raised;
}

}  // namespace

NnapiRegion find_nnapi_region(const Model& model, const std::vector<std::string>& starts,
                              const std::vector<std::string>& ends) {
  const NameSet reached = tensors_downstream(model, {starts.begin(), starts.end()});
  const NameSet cut(ends.begin(), ends.end());
  const NameSet beyond = tensors_downstream(model, cut);
  NnapiRegion region{.tensors = starts};
  NameSet coded(starts.begin(), starts.end());
  for (const Node& node : model.graph.nodes) {
    if (!reached.contains(node.output()) || std::ranges::contains(starts, node.output())) continue;
    const std::vector<std::string> reads = all_reads(node);
    if (std::ranges::any_of(reads, [&](const auto& name) { return beyond.contains(name); })) {
      for (const std::string& name : reads) {
        if (coded.contains(name) && !cut.contains(name)) {
          fail_usage(
              "{} runs in float but also reads {}, which is quantized; add that tensor to "
              "--dequantize_after",
              describe(node), quote(name));
        }
      }
      if (!obstacle_to_onnx2daq(model, node).empty())
        region.unconvertible.push_back(user_name(node));
      continue;
    }
    // A Clip becomes a Relu once the ranges are known.
    if (const std::string_view obstacle = obstacle_to_onnx2daq(model, node);
        !obstacle.empty() && !node.is("Clip")) {
      fail(
          "onnx2daq cannot convert {}: {}; end the quantized part before it, with "
          "--dequantize_after {}",
          describe(node), obstacle, shell_word(node.input(0)));
    }
    if (!rule_for(model, node)) {
      fail(
          "NNAPI has no uint8 form of {}; end the quantized part before it, with "
          "--dequantize_after {}",
          describe(node), shell_word(node.input(0)));
    }
    for (const std::string& name : operands(model, node)) {
      if (!coded.contains(name) && !model.float_constant(name)) {
        fail_usage(
            "{} also reads {}, which is not quantized; give --quantize_after a tensor that "
            "all later ones depend on",
            describe(node), quote(name));
      }
    }
    region.nodes.insert(node.name);
    region.tensors.push_back(node.output());
    coded.insert(node.output());
  }
  for (const std::string& name : ends) {
    if (!coded.contains(name))
      fail_usage("--dequantize_after {} is not in the quantized part; name a tensor that is",
                 quote(name));
  }
  if (region.nodes.empty()) fail_usage("no node lies between the tensors given; move them apart");
  return region;
}

void separate_constants(Model& model, const NnapiRegion& region) {
  const MutableIndex index(model.graph);
  NameMap<size_t> copies;
  for (Node& node : model.graph.nodes) {
    if (!region.nodes.contains(node.name)) continue;
    const size_t count = is_weighted(node) ? node.inputs.size() : operands(model, node).size();
    for (std::string& name : std::span(node.inputs).first(count)) {
      // The last reader keeps the name.
      if (model.constant(name) && ++copies[name] < index.consumers(name).size())
        name = add_constant(model, name, "", Tensor(*model.constant(name)));
    }
  }
}

Model with_rounded_weights(Model model, const NnapiRegion& region) {
  for (const Node* node : nodes_of(model, region)) {
    if (!is_weighted(*node)) continue;
    Tensor& weight = model.constants.at(node->input(1));
    const Encoding encoding = affine_encoding(measure_ranges(weight).whole(), kBytes);
    weight = dequantize(quantize(weight, encoding), encoding);
  }
  return model;
}

void replace_clips(Model& model, const Plan& plan) {
  for (Node& node : model.graph.nodes) {
    if (!node.is("Clip") || plan.execution(node) != Execution::integer) continue;
    const Behavior clamp = behavior_of(model, node);
    const Encoding& encoding = plan.activations.at(node.output()).encoding;
    if (clamp.role != Role::clamp || encoding.code_of(clamp.upper) != kBytes.highest ||
        clamp.lower > 0 || (clamp.lower < 0 && encoding.code_of(clamp.lower) != kBytes.lowest)) {
      fail(
          "onnx2daq has no Clip, and no range can do the work of {}; end the quantized part before "
          "it, with --dequantize_after {}",
          describe(node), shell_word(node.input(0)));
    }
    node.op = clamp.lower == 0 ? "Relu" : "Identity";
    node.inputs.resize(1);
  }
}

Plan plan_nnapi(const Model& model, const NnapiRegion& region, const Calibration& calibration) {
  const std::vector<const Node*> nodes = nodes_of(model, region);
  Groups groups(model, nodes, calibration);
  for (const Node* node : nodes) {
    const NnapiRule& rule = *rule_for(model, *node);
    if (rule.constraint == Constraint::fixed_encoding)
      groups.fix(*node, {kBytes, {rule.scale}, {rule.zero_point}});
  }
  // A raised scale reaches earlier nodes only through a Concat, so more rounds than nodes is a
  // loop.
  size_t rounds = 0;
  while (const Node* node = raise_scales(model, nodes, groups)) {
    if (++rounds <= nodes.size()) continue;
    fail(
        "no scales give {} an output scale above the product of its inputs', as NNAPI requires; "
        "give --dequantize_after {}",
        describe(*node), shell_word(node->input(0)));
  }

  Plan plan{.layout = {.guards_fusion = false}};
  for (const Node* node : nodes) {
    NodePlan& decision =
        plan.nodes[node->name] = {.execution = Execution::integer, .writes_codes = true};
    const std::span<const std::string> names = operands(model, *node);
    for (size_t slot = 0; slot < names.size(); ++slot) {
      if (model.constant(names[slot])) {
        decision.constants[slot] = groups.encoding(names[slot]);
      } else {
        decision.coded_inputs.push_back(slot);
        plan.activations[names[slot]] = {groups.encoding(names[slot]), names[slot]};
      }
    }
    if (is_weighted(*node) && !node->input(2).empty())
      decision.constants[2] =
          bias_encoding(decision.constants[1], groups.encoding(names[0]).scale());
    plan.activations[node->output()] = {groups.encoding(node->output()), node->output()};
  }
  return plan;
}

}  // namespace onnxq

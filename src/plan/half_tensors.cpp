#include "plan/half_tensors.h"

#include <cmath>

#include "graph/layer.h"
#include "graph/schema.h"
#include "plan/survey.h"

namespace onnxq {
namespace {

/// Other inputs may well give larger values than the samples did.
constexpr float kLargestSafe = kLargestFloat16 / 4;

/// An epsilon that would become 0 counts too.
bool is_out_of_range(const Tensor& constant) {
  constexpr float kSmallestNormal = 0x1p-14F;
  const TensorRanges ranges = measure_ranges(constant);
  const float magnitude = ranges.whole().magnitude();
  return ranges.has_extremes || magnitude > kLargestFloat16 ||
         (magnitude > 0 && magnitude < kSmallestNormal);
}

/// Squares, as in a norm, leave the range at both ends. Long sums do so unless measured.
bool may_leave_range(const Node& node, bool is_measured) {
  return node.is_any({"Pow", "ReduceSumSquare"}) ||
         (node.is("Mul") && node.input(0) == node.input(1)) ||
         (!is_measured && node.is_any({"CumSum", "Exp", "ReduceL1", "ReduceProd", "ReduceSum"}));
}

/// Whether a node on floats reads integers as lengths or indices, as attention does a mask's sum.
bool only_counts_by(const Model& model, const Node& node, const std::string& input) {
  const DataType type = model.type_of(input).element;
  return (type == DataType::int32 || type == DataType::int64) && !node.is_any({"Cast", "Pow"}) &&
         is_floating(model.type_of(node.output()).element);
}

bool returns_to_range(const Model& model, const Node& node) {
  const auto is_small = [&](size_t slot) {
    return std::abs(model.scalar(node.input(slot)).value_or(INFINITY)) <= kLargestSafe;
  };
  return is_weighted(node) || (node.is("Clip") && is_small(1) && is_small(2)) ||
         node.is_any({"Div", "Erf", "Log", "LogSoftmax", "Sigmoid", "Softmax", "Sqrt", "Tanh"});
}

}  // namespace

NameSet find_half_tensors(const Model& prepared, const Scheme& scheme, const Statistics& measured) {
  const PlanOptions options{scheme};
  const Survey survey(prepared, nullptr, options);
  const auto was_seen_large = [&](const std::string& name) {
    const TensorStatistics* seen = lookup(measured, name);
    return seen && (seen->range.magnitude() > kLargestSafe || seen->mask_values > 0);
  };
  NameSet unbounded;
  NameSet halves;
  for (const Node* node : survey.index.nodes()) {
    const bool reads_unbounded = std::ranges::any_of(node->inputs, [&](const std::string& name) {
      const Tensor* constant = prepared.float_constant(name);
      return (unbounded.contains(name) && !only_counts_by(prepared, *node, name)) ||
             (constant && !node->is("Clip") && is_out_of_range(*constant));
    });
    const bool is_risky =
        reads_unbounded || may_leave_range(*node, measured.contains(node->output()));
    if (is_risky && !returns_to_range(prepared, *node)) unbounded.insert_range(node->outputs);
    if (is_risky || scheme.selection.refusal(*node) ||
        std::ranges::any_of(node->inputs, was_seen_large))
      continue;
    for (const std::string& name : node->outputs) {
      // Sizes, positions and angles need more digits than float16 has.
      const bool needs_digits = !survey.signals.contains(name) ||
                                survey.needs.magnified.contains(name) ||
                                (survey.needs.positions.contains(name) && !is_weighted(*node));
      if (!needs_digits && !was_seen_large(name)) halves.insert(user_name(prepared, name));
    }
  }
  return halves;
}

NameSet half_tensors_as_in(Model original, const Model& prepared) {
  infer_types(original);
  NameSet halves;
  for_each_node(prepared.graph, [&](const Node& node) {
    for (const std::string& name : node.outputs) {
      const std::string& own = user_name(prepared, name);
      if (original.type_of(own).element != DataType::float32) halves.insert(own);
    }
  });
  return halves;
}

}  // namespace onnxq

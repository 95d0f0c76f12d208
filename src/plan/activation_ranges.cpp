#include "plan/activation_ranges.h"

#include <ranges>

#include "core/disjoint_sets.h"
#include "prepare/rewrites.h"

namespace onnxq {
namespace {

/// Where a tensor only goes on, through data movement, to a clamp, the clamp's range will do.
NameMap<Range> carry_clamps_upstream(const Survey& survey) {
  NameMap<Range> clamped;
  for (const Node* node : std::views::reverse(survey.index.nodes())) {
    const Behavior& behavior = survey.behavior(*node);
    const bool carries =
        behavior.role == Role::clamp || behavior.role == Role::rescale ||
        (behavior.role == Role::movement && !behavior.interpolates && node->outputs.size() == 1);
    if (!carries || survey.index.sole_consumer(node->input(behavior.data[0])) != node) continue;
    const Range* range = lookup(clamped, node->output());
    if (!range && behavior.role == Role::clamp)
      range = lookup(survey.calibration->ranges, node->output());
    if (!range) continue;
    clamped[node->input(behavior.data[0])] = {range->lowest / behavior.factor,
                                              range->highest / behavior.factor};
  }
  return clamped;
}

/// Whether the target moves the codes of several inputs into the node's output as they are.
bool merges_codes(const Target& target, const Node& node) {
  return node.is("Concat") ? target.shares_concat_scale
                           : node.is("ScatterElements") && target.shares_scatter_scale;
}

/// A scatter's tensors may get 16 bits, so they keep all that was seen.
std::optional<Range> range_to_join(const Survey& survey, const NameMap<Range>& adjusted,
                                   const std::string& name) {
  if (survey.scheme.target.shares_scatter_scale) {
    if (const Tensor* constant = survey.model.float_constant(name))
      return measure_ranges(*constant).whole();
    if (const TensorStatistics* seen = survey.statistics(name)) return seen->range;
  }
  const Range* own = lookup(adjusted, name);
  if (!own) own = lookup(survey.calibration->ranges, name);
  return own ? std::optional(*own) : std::nullopt;
}

/// Gives one range to all the tensors that such nodes, and the data movement around them, tie
/// together.
void join_merged(const Survey& survey, const Regions& regions, NameMap<Range>& adjusted) {
  DisjointSets sets;
  NameMap<size_t> members;
  const auto member = [&](const std::string& name) {
    if (!members.contains(name)) members[name] = sets.add();
    return members[name];
  };
  std::vector<size_t> merged;
  for (const Node* node : survey.index.nodes()) {
    const Behavior& behavior = survey.behavior(*node);
    const bool merges = merges_codes(survey.scheme.target, *node);
    const bool ties = merges || behavior.role == Role::movement || behavior.role == Role::clamp;
    if (!ties || !regions.integer.contains(node)) continue;
    for (const size_t slot : behavior.data) {
      for (const std::string& name : node->outputs)
        sets.join(member(name), member(node->input(slot)));
    }
    if (merges) merged.push_back(member(node->output()));
  }
  std::map<size_t, Range> joined;
  for (const size_t output : merged) joined[sets.find(output)] = {};
  for (const auto& [name, number] : members) {
    Range* whole = lookup(joined, sets.find(number));
    const std::optional<Range> own = whole ? range_to_join(survey, adjusted, name) : std::nullopt;
    if (own) *whole = join(*whole, *own);
  }
  for (const auto& [name, number] : members) {
    if (const Range* whole = lookup(joined, sets.find(number))) adjusted[name] = *whole;
  }
}

}  // namespace

NameMap<Range> adjust_ranges(const Survey& survey, const Regions& regions) {
  NameMap<Range> adjusted = carry_clamps_upstream(survey);
  const Target& target = survey.scheme.target;
  if (target.shares_concat_scale || target.shares_scatter_scale)
    join_merged(survey, regions, adjusted);
  return adjusted;
}

std::optional<Range> range_of_masked_scores(const Survey& survey, const std::string& name) {
  // A score this far below all others gets a probability of e^-12 at most.
  constexpr float kNegligible = 12;
  const std::string* scores = survey.unmasked(name);
  const TensorStatistics* before = scores ? survey.statistics(*scores) : nullptr;
  const TensorStatistics* after = survey.statistics(name);
  if (!before || !after) return std::nullopt;
  // The samples may all be unpadded, and the mask must work all the same.
  const float floor = before->range.lowest - kNegligible;
  const bool is_mild = after->range.lowest > -kMaskMagnitude / 2;
  return Range{is_mild ? std::min(floor, after->range.lowest) : floor, after->range.highest};
}

std::optional<Range> dictated_range(const Survey& survey, const Node& node) {
  if (survey.scheme.target.fixed_wide_outputs &&
      survey.activation_type(node.output()) == DataType::uint16) {
    if (node.is("Sigmoid")) return Range{0, 1 - 0x1p-16F};
    if (node.is("Tanh")) return Range{-1, 1 - 0x1p-15F};
  }
  return survey.behavior(node).fixed_range;
}

}  // namespace onnxq

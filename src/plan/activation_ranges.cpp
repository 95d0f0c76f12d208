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

/// Gives one range to all the tensors that a Concat, and the data movement around it, tie together.
void join_concats(const Survey& survey, const Regions& regions, NameMap<Range>& adjusted) {
  DisjointSets sets;
  NameMap<size_t> members;
  const auto member = [&](const std::string& name) {
    if (!members.contains(name)) members[name] = sets.add();
    return members[name];
  };
  std::vector<size_t> concats;
  for (const Node* node : survey.index.nodes()) {
    const Behavior& behavior = survey.behavior(*node);
    const bool ties =
        node->is("Concat") || behavior.role == Role::movement || behavior.role == Role::clamp;
    if (!ties || !regions.integer.contains(node)) continue;
    for (const size_t slot : behavior.data) {
      for (const std::string& name : node->outputs)
        sets.join(member(name), member(node->input(slot)));
    }
    if (node->is("Concat")) concats.push_back(member(node->output()));
  }
  std::map<size_t, Range> joined;
  for (const size_t concat : concats) joined[sets.find(concat)] = {};
  for (const auto& [name, number] : members) {
    Range* whole = lookup(joined, sets.find(number));
    const Range* own = lookup(adjusted, name);
    if (!own) own = lookup(survey.calibration->ranges, name);
    if (whole && own) *whole = join(*whole, *own);
  }
  for (const auto& [name, number] : members) {
    if (const Range* whole = lookup(joined, sets.find(number))) adjusted[name] = *whole;
  }
}

}  // namespace

NameMap<Range> adjust_ranges(const Survey& survey, const Regions& regions) {
  NameMap<Range> adjusted = carry_clamps_upstream(survey);
  if (survey.scheme.target.shares_concat_scale) join_concats(survey, regions, adjusted);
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

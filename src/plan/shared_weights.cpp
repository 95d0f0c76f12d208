#include "plan/shared_weights.h"

#include <ranges>

#include "graph/layer.h"
#include "plan/constants.h"

namespace onnxq {
namespace {

struct WeightUse {
  NodePlan* decision;
  Encoding* encoding;
  bool is_transposed;
  int64_t columns;

  bool is_in_kernel() const {
    return decision->execution != Execution::floating || encoding->block_size != 0;
  }
  bool is_by_row() const { return decision->restore == Restore::after_gather; }
  int demands() const { return is_in_kernel() ? 2 : is_by_row() ? 1 : 0; }
};

void share(const std::vector<WeightUse>& uses) {
  const WeightUse& leader = *std::ranges::max_element(uses, {}, &WeightUse::demands);
  for (const WeightUse& use : uses) {
    Encoding shared = *leader.encoding;
    if (shared.axis && use.is_transposed != leader.is_transposed) shared.axis = 1 - *shared.axis;
    const bool is_centred = std::ranges::none_of(shared.zero_points, std::identity());
    if (shared.block_size != 0) {
      // Only a lookup has a kernel for another node's blocks, and it cannot skip their padding.
      if (!use.is_by_row() || leader.decision->restore != Restore::in_kernel || shared.axis != 1 ||
          !is_centred || use.columns % shared.block_size != 0)
        continue;
      if (use.is_transposed != leader.is_transposed) {
        const int64_t blocks = use.columns / shared.block_size;
        const Tensor scales =
            transposed(make_tensor({blocks, std::ssize(shared.scales) / blocks}, shared.scales));
        shared.scales.assign_range(scales.values<float>());
      }
      *use.encoding = std::move(shared);
      use.decision->restore = Restore::in_kernel;
      continue;
    }
    // After a Gather, only a scale for each row can be applied.
    const bool suits = !use.is_by_row() || (shared.axis == 0 && is_centred);
    if (!use.is_in_kernel() && suits) *use.encoding = std::move(shared);
  }
}

}  // namespace

void share_encodings(const Survey& survey, Plan& plan) {
  const auto source_of = [&](const std::string& name) {
    const std::string* source = lookup(survey.tied_weights, name);
    return source ? *source : name;
  };
  NameSet kept_in_float;
  for (const Node* node : survey.index.nodes()) {
    if (survey.behavior(*node).role != Role::none && plan.of(*node).constants.empty())
      kept_in_float.insert_range(std::views::transform(node->inputs, source_of));
  }
  NameMap<std::vector<WeightUse>> uses;
  for (const Node* node : survey.index.nodes()) {
    NodePlan* decision = lookup(plan.nodes, node->name);
    if (!decision) continue;
    // Codes beside the float values would only make the file larger.
    if (form_of(*decision) == Form::stored && decision->constants.size() == 1 &&
        kept_in_float.contains(source_of(node->input(decision->constants.begin()->first))))
      *decision = {.reason = "another reader of its weight keeps that in float"};
    for (auto& [slot, encoding] : decision->constants) {
      const std::string& name = node->input(slot);
      if (bit_width(encoding.codes.type) != 8 ||
          survey.model.constant(name)->size() < kLargeWeight || chosen_axis(survey, *node, slot))
        continue;
      const std::string* source = lookup(survey.tied_weights, name);
      uses[source ? *source : name].push_back({decision, &encoding, source && *source != name,
                                               survey.model.constant(name)->shape.back()});
    }
  }
  for (const auto& [name, group] : uses) share(group);
}

}  // namespace onnxq

#include "plan/regions.h"

#include <ranges>

#include "graph/layer.h"

namespace onnxq {

namespace {

/// Whether the node is worth a conversion to integers. A per-channel map is not, though it is a
/// Conv.
bool starts_a_region(const Survey& survey, const Node& node) {
  const std::optional<Layer> layer = as_layer(survey.model, node);
  const bool only_maps = survey.options.long_regions && layer && layer->is_channel_map();
  return survey.behavior(node).role == Role::layer && !only_maps;
}

}  // namespace

Regions find_regions(const Survey& survey) {
  Regions regions;
  std::vector<const Node*> candidates;
  for (const Node* node : survey.index.nodes()) {
    if (survey.behavior(*node).role == Role::none) continue;
    if (std::optional<Objection> objection = find_objection(survey, *node)) {
      regions.left_float[node] = *std::move(objection);
    } else {
      candidates.push_back(node);
    }
  }

  NameSet wanted;  // An integer layer can be reached from these without leaving the integers.
  const auto is_wanted = [&](const Node& node) {
    return std::ranges::any_of(node.outputs,
                               [&](const std::string& name) { return wanted.contains(name); });
  };
  for (const Node* node : std::views::reverse(candidates)) {
    const Behavior& behavior = survey.behavior(*node);
    if (!starts_a_region(survey, *node) && !is_wanted(*node)) continue;
    for (const size_t slot : behavior.data) wanted.insert(node->input(slot));
  }

  NameSet born_coded;
  for (const Node* node : candidates) {
    const Behavior& behavior = survey.behavior(*node);
    const bool is_source = starts_a_region(survey, *node) || behavior.role == Role::table;
    const bool follows_codes = std::ranges::any_of(
        behavior.data, [&](size_t slot) { return born_coded.contains(node->input(slot)); });
    const bool is_exact =
        behavior.role == Role::clamp || (behavior.role == Role::movement && !behavior.interpolates);
    if (!is_source && !(follows_codes && (is_exact || is_wanted(*node)))) {
      regions.left_float[node] = {
          follows_codes ? "no integer layer follows it" : "its inputs are float",
          behavior.role == Role::layer ? Storage::by_output_channel : Storage::untouched};
      continue;
    }
    regions.integer.insert(node);
    for (const size_t slot : behavior.data) {
      if (!survey.model.constant(node->input(slot))) regions.coded.insert(node->input(slot));
    }
    const bool output_measured = !survey.calibration || survey.statistics(node->output());
    if (behavior.needs_output_codes || (is_wanted(*node) && output_measured)) {
      born_coded.insert(node->outputs.begin(), node->outputs.end());
      regions.coded.insert(node->outputs.begin(), node->outputs.end());
    }
  }
  return regions;
}

}  // namespace onnxq

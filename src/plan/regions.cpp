#include "plan/regions.h"

#include <ranges>

#include "graph/layer.h"
#include "plan/coverage.h"

namespace onnxq {

namespace {

/// Whether the node is worth a conversion to integers. A per-channel map is not, though it is a
/// Conv.
bool starts_a_region(const Survey& survey, const Node& node) {
  const std::optional<Layer> layer = as_layer(survey.model, node);
  const bool only_maps =
      survey.options.departures.channel_maps_follow && layer && layer->is_channel_map();
  const bool is_chosen = survey.is_assigned(node) && survey.form_of(node) == Form::integer;
  return is_chosen || is_insisted_on(survey.scheme, node) ||
         (survey.scheme.target.pools_only_codes && node.is("MaxPool")) ||
         (survey.behavior(node).role == Role::layer && !only_maps);
}

/// Whether the target makes the node part of an integer kernel that it has in any case, with no
/// further input to round.
bool is_free_in_integers(const Survey& survey, const Node& node, const NameSet& born_coded) {
  const auto is_fused = [&](const std::string& name) { return survey.fused.contains(name); };
  return std::ranges::any_of(node.inputs, is_fused) &&
         std::ranges::all_of(node.inputs, [&](const std::string& name) {
           return born_coded.contains(name) || survey.model.constant(name);
         });
}

/// Where both inputs come from layers, the later one is the main path.
void find_skip_inputs(const Survey& survey, Regions& regions) {
  for (const Node* node : survey.index.nodes()) {
    const Node* add = survey.index.sole_consumer(node->output());
    if (!node->is("Conv") || !regions.integer.contains(node) || !add || !add->is("Add")) continue;
    const size_t slot = add->input(0) == node->output() ? 1 : 0;
    const std::string& skip = add->input(slot);
    if (survey.model.constant(skip) || survey.scheme.selection.refusal(*add) ||
        regions.integer.contains(add) || (survey.calibration && !survey.statistics(skip)))
      continue;
    regions.skip_inputs[add] = slot;
    regions.coded.insert(skip);
  }
}

}  // namespace

Regions find_regions(const Survey& survey) {
  Regions regions;
  std::vector<const Node*> candidates;
  for (const Node* node : survey.index.nodes()) {
    const Role role = survey.behavior(*node).role;
    const bool may_store = role == Role::layer || role == Role::table || role == Role::holder;
    if (role == Role::none || (!may_store && !survey.scheme.is_calibrated())) continue;
    if (std::optional<Objection> objection = find_objection(survey, *node)) {
      regions.left_float[node] = *std::move(objection);
    } else if (!survey.scheme.is_calibrated()) {
      regions.left_float[node] = {"", Storage::by_output_channel};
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

  NameSet& born_coded = regions.born_coded;
  for (const Node* node : candidates) {
    const Behavior& behavior = survey.behavior(*node);
    const bool is_source = starts_a_region(survey, *node) || behavior.role == Role::table;
    const bool follows_codes = std::ranges::any_of(
        behavior.data, [&](size_t slot) { return born_coded.contains(node->input(slot)); });
    const bool is_exact =
        behavior.role == Role::clamp || (behavior.role == Role::movement && !behavior.interpolates);
    if (!is_source && !(follows_codes && (is_exact || is_wanted(*node) ||
                                          is_free_in_integers(survey, *node, born_coded)))) {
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
    const bool may_write_codes = survey.scheme.coverage != Coverage::layer_inputs &&
                                 !survey.scheme.float_outputs.contains(user_name(*node));
    if (!may_write_codes || !(behavior.needs_output_codes || (is_wanted(*node) && output_measured)))
      continue;
    for (const std::string& name : node->outputs) {
      const DataType type = survey.model.type_of(name).element;
      if (name.empty() || (type != DataType::float32 && type != DataType::undefined)) continue;
      born_coded.insert(name);
      regions.coded.insert(name);
    }
  }
  if (survey.scheme.coverage == Coverage::layer_inputs) find_skip_inputs(survey, regions);
  return regions;
}

}  // namespace onnxq

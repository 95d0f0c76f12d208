#include "choose/rotations.h"

#include "choose/allocate.h"
#include "choose/menus.h"
#include "data/sequence_inputs.h"
#include "rotate/rotate.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

RotationOptions rotation_options(const Study& study) {
  const Model& model = study.subject.prepared;
  // A sample's cache was made by the float model, and so holds values that are not rotated.
  const auto has_cache = [&](const Samples& samples) {
    return samples && cached_length(samples->load(0), input_specs(model)) > 0;
  };
  return {.may_change_cache = study.constraints.owns_cache && !has_cache(study.subject.samples) &&
                              !has_cache(study.subject.eval),
          .is_kept = [&](const Node& node) { return must_stay(model, study.constraints, node); },
          .threads = study.runtime.threads};
}

/// The forms that the result is expected to have.
std::vector<Form> likely_forms(const Constraints& constraints) {
  return constraints.budget.max_bytes ? all_forms(constraints) : constraints.forms;
}

/// Scaling for 4-bit blocks comes first, since a rotation leaves no loud channel to protect.
Variant unrotated(const Study& study) {
  const Constraints& constraints = study.constraints;
  const bool scales = constraints.replay
                          ? constraints.replay->is_scaled_first
                          : std::ranges::contains(likely_forms(constraints), Form::blocks4);
  Variant variant{study.subject.prepared};
  if (scales) variant.model = scaled_by_inputs(study, variant).model;
  variant.replay.is_scaled_first = scales;
  return variant;
}

void add_sizes_of_rotated(const Model& model, Statistics& sizes) {
  for (const Node& node : model.graph.nodes) {
    for (const std::string& name : node.outputs) {
      if (const TensorStatistics* seen = lookup(sizes, user_name(model, name)))
        sizes[name + std::string(kRotatedSuffix)] = {.runs = seen->runs, .count = seen->count};
    }
  }
}

Allocation most_promising(const Study& study, const Menu& menu, std::span<const Form> forms) {
  const auto most_size = study.constraints.budget.max_bytes.transform(
      [&](uint64_t limit) { return static_cast<double>(limit) / study.float_bytes; });
  return std::ranges::min(
      frontier(menu, forms, kHighestUsualPrice, most_size), {},
      [&](const Allocation& point) { return loss_of(study, point, point.figures); });
}

/// The share of a weight's noise that fitting leaves in a rotated run of uneven inputs, beside what
/// it leaves anyway. Rotated, they are correlated, so loud ones' errors can be moved to quiet ones,
/// and the noise goes with the geometric mean of their powers and not the arithmetic one (Chee et
/// al., QuIP, 2023).
double left_in_runs(const Eigen::ArrayXd& powers, Eigen::Index width) {
  double geometric = 0;
  for (Eigen::Index start = 0; start + width <= powers.size(); start += width) {
    const auto run = powers.segment(start, width);
    geometric += std::exp((run + kPolicy.usual_damping * run.mean()).log().mean());
  }
  const double arithmetic = (1 + kPolicy.usual_damping) * powers.sum() / static_cast<double>(width);
  return arithmetic > 0 ? geometric / arithmetic : 1;
}

/// What each node saves by the rotations, in time and in priced noise. It is compared in the form
/// that it has in `best`, an allocation of the rotated model.
std::map<std::string, double> gains_by_node(const Study& study, const Menu& plain,
                                            std::span<const RotationSite> sites,
                                            const Allocation& best) {
  const double price = price_of_noise(study, best.figures);
  const auto cost = [&](const Offer& offer) {
    return offer.figures.time + price * offer.figures.noise;
  };
  NameMap<const Item*> before;
  for (const Item& item : plain.items) before[item.node->name] = &item;
  NameMap<Eigen::Index> widths;
  for (const RotationSite& site : sites) {
    for (const std::string& layer : site.layers)
      widths[layer] = static_cast<Eigen::Index>(site.width);
  }
  std::map<std::string, double> gains;
  for (size_t i = 0; i < best.picks.size(); ++i) {
    const std::string& name = best.menu->items[i].node->name;
    double& gain = gains[name] = -cost(best.offer(i));
    if (!before.contains(name)) continue;
    const std::vector<Offer>& offers = before.at(name)->offers;
    const auto alike = std::ranges::find(offers, best.offer(i).asked, &Offer::asked);
    gain += cost(alike == offers.end() ? offers.front() : *alike);
    const NodeSensitivity* seen = lookup(plain.variant->sensitivities->nodes, name);
    if (seen && widths[name] > 0 && best.offer(i).form == Form::blocks4)
      gain += price * best.offer(i).figures.noise *
              (1 - left_in_runs(seen->input_squares, widths[name]));
  }
  return gains;
}

/// The stream answers for all that no other rotation does: also for the layers that write to it,
/// its table, and the products that it adds.
std::vector<double> gains_by_site(const Study& study, const Model& model,
                                  std::span<const RotationSite> sites,
                                  std::map<std::string, double> by_node) {
  const Workload workload = estimate_workload(model, study.sizes, study.costs);
  std::vector<double> gains(sites.size());
  for (const auto& [site, gain] : std::views::zip(sites, gains)) {
    if (site.kind == RotationSite::Kind::stream) continue;
    for (const std::string& layer : site.layers) gain += std::exchange(by_node[layer], 0);
    const double* size = site.width > 0 ? lookup(workload.sizes, site.input) : nullptr;
    // Where the options leave one form, the user has settled for its speed, and error is what
    // counts.
    if (!size || !has_choice(study.constraints)) continue;
    const Load product{Work::dense, *size * static_cast<double>(site.width), *size};
    gain -= study.costs.time(product, Form::floating) / study.float_time;
  }
  if (sites[0].kind == RotationSite::Kind::stream) {
    for (const double rest : std::views::values(by_node)) gains[0] += rest;
  }
  return gains;
}

}  // namespace

bool may_rotate(const Study& study) {
  const Constraints& constraints = study.constraints;
  if (const std::optional<Replay>& replay = constraints.replay)
    return study.subject.samples && (replay->is_scaled_first || !replay->rotations.empty());
  const auto is_coarse = [](Form form) { return !row_of(form).is_safe(); };
  // The tensors that may be float16 were chosen by ranges which this would change.
  return study.policy.refines && study.subject.samples && !constraints.scheme.is_calibrated() &&
         !constraints.scheme.layout.half_tensors &&
         std::ranges::any_of(likely_forms(constraints), is_coarse) &&
         !find_rotations(study.subject.prepared, rotation_options(study)).empty();
}

void choose_rotations(Study& study) {
  const Variant start = unrotated(study);
  const RotationOptions options = rotation_options(study);
  add_sizes_of_rotated(start.model, study.sizes);
  bool may_centre = true;
  const auto rotated_by = [&](std::span<const RotationSite> sites, bool measures) {
    Variant variant = start;
    if (!sites.empty()) variant.model = rotate(start.model, sites, options);
    for (const RotationSite& site : sites) variant.replay.rotations.push_back(site.name);
    variant = centred(study, std::move(variant), may_centre);
    may_centre = variant.replay.is_centred.value_or(false);  // No rotation changes that.
    return std::make_shared<const Variant>(measures ? with_sensitivities(study, std::move(variant))
                                                    : std::move(variant));
  };
  std::vector<RotationSite> sites = find_rotations(start.model, options);
  if (const std::optional<Replay>& replay = study.constraints.replay; replay || sites.empty()) {
    std::erase_if(sites, [&](const RotationSite& site) {
      return !std::ranges::contains(replay->rotations, site.name);
    });
    study.rotated = rotated_by(sites, false);
    return;
  }
  const std::vector<Form> forms = likely_forms(study.constraints);
  const Menu plain = make_menu(study, rotated_by({}, true), boldest(forms), forms);
  const Menu turned = make_menu(study, rotated_by(sites, true), boldest(forms), forms);
  const std::vector<double> gains =
      gains_by_site(study, start.model, sites,
                    gains_by_node(study, plain, sites, most_promising(study, turned, forms)));
  std::vector<RotationSite> kept;
  double waste = 0;
  for (const auto& [site, gain] : std::views::zip(sites, gains)) {
    if (gain > 0) kept.push_back(site);
    waste -= std::min(gain, 0.0);
  }
  // Measuring a third model is not worth a difference that no user would notice.
  study.rotated = kept.empty()                 ? plain.variant
                  : waste < kPolicy.alike_cost ? turned.variant
                                               : rotated_by(kept, has_choice(study.constraints));
}

}  // namespace onnxq

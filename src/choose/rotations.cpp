#include "choose/rotations.h"

#include "choose/allocate.h"
#include "choose/menus.h"
#include "data/sequence_inputs.h"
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

std::shared_ptr<const Variant> rotated_by(Study& study, std::span<const RotationSite> sites,
                                          bool measures) {
  Variant variant{sites.empty() ? study.subject.prepared
                                : rotate(study.subject.prepared, sites, rotation_options(study))};
  for (const RotationSite& site : sites) variant.replay.rotations.push_back(site.name);
  for (const Node& node : study.subject.prepared.graph.nodes) {
    for (const std::string& name : node.outputs) {
      if (const TensorStatistics* seen = lookup(study.sizes, name))
        study.sizes[name + std::string(kRotatedSuffix)] = {.runs = seen->runs, .count = seen->count};
    }
  }
  variant = centred(study, std::move(variant), true);
  return std::make_shared<Variant>(measures ? with_sensitivities(study, std::move(variant))
                                            : std::move(variant));
}

Allocation most_promising(const Study& study, const Menu& menu, std::span<const Form> forms) {
  const std::optional<uint64_t> bytes = study.constraints.budget.max_bytes;
  const auto most_size = bytes.transform(
      [&](uint64_t limit) { return static_cast<double>(limit) / study.float_bytes; });
  return std::ranges::min(frontier(menu, forms, kHighestUsualPrice, most_size), {},
                          [&](const Allocation& point) { return loss_of(study, point, point.figures); });
}

}  // namespace

std::vector<RotationSite> possible_rotations(const Study& study) {
  const Constraints& constraints = study.constraints;
  const auto is_coarse = [](Form form) { return !row_of(form).is_safe(); };
  // The tensors that may be float16 were chosen by ranges which this would change.
  if (!study.policy.refines || !study.subject.samples || constraints.scheme.is_calibrated() ||
      constraints.scheme.layout.half_tensors ||
      (!constraints.replay && std::ranges::none_of(likely_forms(constraints), is_coarse)))
    return {};
  std::vector<RotationSite> sites = find_rotations(study.subject.prepared, rotation_options(study));
  std::erase_if(sites, [&](const RotationSite& site) {
    return constraints.replay && !std::ranges::contains(constraints.replay->rotations, site.name);
  });
  return sites;
}

void choose_rotations(Study& study, std::vector<RotationSite> sites) {
  if (study.constraints.replay) {
    study.rotated = rotated_by(study, sites, false);
    return;
  }
  const std::vector<Form> forms = likely_forms(study.constraints);
  const Menu plain = make_menu(study, rotated_by(study, {}, true), boldest(forms), forms);
  const Menu turned = make_menu(study, rotated_by(study, sites, true), boldest(forms), forms);
  // Each layer is compared in the form that it would get in the rotated model.
  const Allocation best = most_promising(study, turned, forms);
  const double price = price_of_noise(study, best.figures);
  const auto cost_of_offer = [&](const Offer& offer) {
    return offer.figures.time + price * offer.figures.noise;
  };
  NameMap<double> gains;
  for (size_t i = 0; i < turned.items.size(); ++i)
    gains[turned.items[i].node->name] = -cost_of_offer(best.offer(i));
  for (const Item& item : plain.items) {
    const auto twin = std::ranges::find(turned.items, item.node->name,
                                        [](const Item& other) { return other.node->name; });
    if (twin == turned.items.end()) continue;
    const auto offer = std::ranges::find(item.offers, best.offer(twin - turned.items.begin()).asked, &Offer::asked);
    gains[item.node->name] += cost_of_offer(offer == item.offers.end() ? item.offers[0] : *offer);
  }
  // The stream also answers for the layers that write to it, its table, and the products it adds.
  NameSet claimed;
  for (const RotationSite& site : sites) {
    if (site.kind != RotationSite::Kind::stream) claimed.insert_range(site.layers);
  }
  const Workload workload = estimate_workload(study.subject.prepared, study.sizes, study.costs);
  const size_t dropped = std::erase_if(sites, [&](const RotationSite& site) {
    double gain = 0;
    for (const Item& item : turned.items) {
      const std::string& name = item.node->name;
      const bool counts = site.kind == RotationSite::Kind::stream ? !claimed.contains(name)
                                                                  : std::ranges::contains(site.layers, name);
      gain += counts ? gains.at(name) : 0;
    }
    if (const double* size = lookup(workload.sizes, site.input); size && site.width > 0) {
      const auto width = static_cast<double>(site.width);
      gain -= study.costs.time({Work::dense, *size * width, *size}, Form::floating) / study.float_time;
    }
    if (getenv("ROT")) fmt::print(stderr, "{} {}\n", site.name, gain);
    if (const char* force = getenv("ROTF")) return !std::string_view(force).contains("svi"[static_cast<int>(site.kind)]);
    return gain <= 0;
  });
  study.rotated = sites.empty() ? plain.variant
                  : dropped == 0 ? turned.variant
                                 : rotated_by(study, sites, has_choice(study.constraints));
}

}  // namespace onnxq

#include "choose/menus.h"

#include <set>

#include "rotate/rotate.h"

namespace onnxq {
namespace {

Menu observed_menu(const Study& study, Variant variant, Form main) {
  if (!has_choice(study.constraints))
    return make_menu(study, std::make_shared<Variant>(std::move(variant)), main, {});
  std::vector<Form> forms = all_forms(study.constraints);
  std::erase_if(forms,
                [&](Form form) { return shares_one_range(form) && !shares_one_range(main); });
  return make_menu(study, std::make_shared<Variant>(with_sensitivities(study, std::move(variant))),
                   main, forms);
}

/// The time of the Mul that a scaled tensor needs before its layers. The depthwise Conv that gives
/// a gate its real values is not charged: it lets the gate's whole block run in integers, which the
/// allocator weighs once the model has it.
double time_to_scale(const Study& study, const Workload& workload, const TiedTensor& tensor) {
  const double* size =
      tensor.costs_time && tensor.through_new_node ? lookup(workload.sizes, tensor.name) : nullptr;
  return size ? study.costs.time({Work::multiply, 0, *size}, Form::floating) / study.float_time : 0;
}

Allocation best_ranged(const Study& study, const Menu& menu) {
  return std::ranges::min(
      frontier(menu, study.constraints.forms), {}, [&](const Allocation& point) {
        return std::pair(!point.uses(shares_one_range), loss_of(study, point, point.figures));
      });
}

/// Keeps the proposals that pay for themselves in the layers that would then read codes. To know
/// which those are, the model is allocated as if it had all of them.
void keep_worthwhile(const Study& study, Menu menu, std::vector<FactorProposal>& proposals) {
  const Workload workload = estimate_workload(menu.variant->model, study.sizes, study.costs);
  const Allocation before = best_ranged(study, menu);
  const double loss_before = loss_of(study, before, before.figures);
  const double price = price_of_noise(study, before.figures);
  NameMap<size_t> items;
  NameMap<size_t> tensors;
  for (const Item& item : menu.items) items.try_emplace(item.node->name, &item - menu.items.data());
  for (const CodedTensor& tensor : menu.tensors) tensors.try_emplace(tensor.name, tensor.source);
  const auto readers_of = [&](const FactorProposal& proposal) {
    std::vector<size_t> readers;
    for (const TiedTensor* tensor : proposal.tensors) {
      for (const Node* layer : tensor->layers) {
        if (const size_t* item = lookup(items, layer->name)) readers.push_back(*item);
      }
    }
    return readers;
  };
  std::erase_if(proposals, [&](const FactorProposal& proposal) {
    std::set<double*> noises;
    double noise = 0;
    double time = 0;
    const auto count = [&](double& part) { noise += noises.insert(&part).second ? part : 0; };
    std::vector<Figures*> offers;
    for (const TiedTensor* tensor : proposal.tensors) {
      time += time_to_scale(study, workload, *tensor);
      if (const size_t* source = lookup(tensors, tensor->name)) count(menu.tensors[*source].noise);
    }
    for (const size_t reader : readers_of(proposal)) {
      Offer& offer = *std::ranges::max_element(
          menu.items[reader].offers, {}, [](const Offer& each) { return row_of(each.form).input; });
      if (shares_one_range(offer.form)) count(offers.emplace_back(&offer.figures)->noise);
    }
    if (offers.empty() || price * noise * (1 - proposal.noise_left) < time) return true;
    for (double* part : noises) *part *= proposal.noise_left;
    for (Figures* figures : offers) figures->time += time / static_cast<double>(offers.size());
    return false;
  });
  const Allocation allocation = best_ranged(study, menu);
  if (kPolicy.least_equalizing_gain * loss_of(study, allocation, allocation.figures) > loss_before)
    proposals.clear();
  std::erase_if(proposals, [&](const FactorProposal& proposal) {
    return std::ranges::none_of(readers_of(proposal), [&](size_t reader) {
      return shares_one_range(allocation.offer(reader).form);
    });
  });
}

}  // namespace

bool has_choice(const Constraints& constraints) {
  return constraints.forms.size() > 1 || constraints.budget.is_set();
}

Form boldest(std::span<const Form> forms) {
  return std::ranges::max(forms, {}, [](Form form) {
    const FormRow& row = row_of(form);
    return std::tuple(row.input, -row.input_bits * (row.input != Rounding::none),
                      -bit_width(row.weights));
  });
}

std::vector<Form> all_forms(const Constraints& constraints) {
  std::vector<Form> forms = constraints.forms;
  forms.append_range(constraints.reserve);
  return forms;
}

std::deque<Menu> ranged_menus(const Study& study, std::optional<Observed> observed) {
  const Form main = boldest(study.constraints.forms);
  const std::optional<Replay>& replay = study.constraints.replay;
  std::deque<Menu> menus;
  if (!shares_one_range(main)) return menus;
  // Factors could not even out a rotated stream, or what is scaled already.
  const bool is_even =
      study.rotated && (study.rotated->replay.is_scaled_first ||
                        std::ranges::contains(study.rotated->replay.rotations, kStreamRotation));
  const bool equalizes = replay ? replay->is_equalized : study.policy.refines && !is_even;
  Variant variant =
      is_calibrated(main)
          ? Variant{study.subject.prepared}
          : weights_variant(study, main == Form::by_token ||
                                       std::ranges::any_of(study.constraints.forms, has_blocks));
  if (is_calibrated(main) || equalizes) {
    if (!observed || !observed->serves(main, variant)) observed.emplace(study, main, variant);
    variant = observed->calibrate();
  }
  observed.reset();
  // A replay is told what to scale, and has no use for the unscaled model.
  const Menu& unscaled =
      menus.emplace_back(replay && equalizes ? Menu{std::make_shared<Variant>(std::move(variant))}
                                             : observed_menu(study, std::move(variant), main));
  if (!equalizes) return menus;
  Equalizer equalizer(study, unscaled.variant);
  if (!replay && !unscaled.items.empty()) keep_worthwhile(study, unscaled, equalizer.proposals);
  if (replay || !equalizer.proposals.empty())
    menus.push_back(observed_menu(study, equalizer.apply(study, main), main));
  if (replay) menus.pop_front();
  return menus;
}

std::optional<Menu> weights_menu(const Study& study) {
  const Constraints& constraints = study.constraints;
  std::vector<Form> free = constraints.forms;
  std::vector<Form> all = all_forms(constraints);
  std::erase_if(free, shares_one_range);
  std::erase_if(all, shares_one_range);
  if (all.empty()) return std::nullopt;
  Variant variant = weights_variant(study, std::ranges::any_of(all, has_blocks));
  return observed_menu(study, std::move(variant), free.empty() ? Form::stored : boldest(free));
}

std::optional<Menu> scaled_weights_menu(const Study& study, const Menu& unscaled) {
  Variant scaled = scaled_by_inputs(study, *unscaled.variant);
  if (scaled.model.origins.size() == unscaled.variant->model.origins.size()) return std::nullopt;
  return observed_menu(study, std::move(scaled), unscaled.options.scheme.form);
}

}  // namespace onnxq

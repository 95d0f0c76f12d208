// The forms that read no calibrated codes are chosen weight by weight. 8-bit integers cannot be,
// since each border between them and anything else costs a conversion, so a minimum cut then
// decides between those and the best of the rest.
#include "choose/allocate.h"

#include <cmath>
#include <limits>

#include "choose/minimum_cut.h"

namespace onnxq {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

double cost_at(const Prices& prices, const Figures& figures) {
  return figures.time + prices.size * figures.size + prices.noise * figures.noise;
}

/// The position of the first offer that `accepts`, if any.
std::optional<uint8_t> find_offer(const Item& item, const auto& accepts) {
  const auto found = std::ranges::find_if(item.offers, accepts);
  return found == item.offers.end() ? std::nullopt
                                    : std::optional<uint8_t>(found - item.offers.begin());
}

/// For each item its best offer that is not 8-bit integers. A group's members are asked for one
/// form.
std::vector<std::optional<uint8_t>> pick_by_group(const Menu& menu, std::span<const Form> forms,
                                                  const Prices& prices) {
  std::vector<std::optional<uint8_t>> picks(menu.items.size());
  std::vector<double> least(menu.groups, kNever);
  // Where its own form has no kernel for a node, the scheme's offers the planner's second best.
  std::vector<Form> asked{menu.options.scheme.form};
  asked.append_range(forms);
  for (const Form form : asked) {
    const auto offer_of = [&](const Item& item) {
      return find_offer(item, [&](const Offer& offer) {
        return offer.asked == form && offer.form != Form::integer;
      });
    };
    if (!std::ranges::contains(forms, form) && !is_calibrated(form)) continue;
    std::vector<double> costs(menu.groups);
    for (const Item& item : menu.items) {
      const std::optional<uint8_t> offer = offer_of(item);
      costs[item.group] += offer ? cost_at(prices, item.offers[*offer].figures) : kNever;
    }
    for (size_t i = 0; i < picks.size(); ++i) {
      const size_t group = menu.items[i].group;
      if (costs[group] < least[group] || !picks[i]) picks[i] = offer_of(menu.items[i]);
    }
    for (size_t group = 0; group < least.size(); ++group)
      least[group] = std::min(least[group], costs[group]);
  }
  return picks;
}

Figures total_of(const Allocation& allocation) {
  const Menu& menu = *allocation.menu;
  Figures total{menu.fixed_time, menu.fixed_size};
  std::vector<bool> has_codes(menu.tensors.size());
  std::vector<bool> has_other(menu.tensors.size());
  std::vector<bool> is_rounded(menu.tensors.size());
  for (size_t i = 0; i < menu.items.size(); ++i) {
    const Offer& offer = allocation.offer(i);
    total = {total.time + offer.figures.time, total.size + offer.figures.size,
             total.noise + offer.figures.noise};
    for (const size_t tensor : menu.items[i].tensors) {
      (offer.form == Form::integer ? has_codes : has_other)[tensor] = true;
      if (offer.form == Form::integer) is_rounded[menu.tensors[tensor].source] = true;
    }
  }
  for (size_t i = 0; i < menu.tensors.size(); ++i) {
    const CodedTensor& tensor = menu.tensors[i];
    if (has_codes[i] && (has_other[i] || tensor.is_converted)) total.time += tensor.conversion;
    if (is_rounded[i]) total.time += tensor.extra_time, total.noise += tensor.noise;
  }
  return total;
}

/// Under a limit, size has the lowest price at which the model is small enough.
Allocation allocate_within(const Menu& menu, std::span<const Form> forms, double noise_price,
                           std::optional<double> most_size) {
  if (!most_size) return allocate(menu, forms, {noise_price});
  double low = 1e-3;
  double high = 1e6 * (1 + noise_price);
  Allocation best = allocate(menu, forms, {noise_price, high});
  while (best.figures.size <= *most_size && high > 1.001 * low) {
    const double middle = std::sqrt(low * high);
    Allocation tried = allocate(menu, forms, {noise_price, middle});
    const bool fits = tried.figures.size <= *most_size;
    (fits ? high : low) = middle;
    if (fits) best = std::move(tried);
  }
  return best;
}

/// The form that the planner gives to the nodes that are assigned none, and that names the model's.
Form main_form_of(const Allocation& allocation) {
  const Form own = allocation.menu->options.scheme.form;
  const auto uses = [&](Form form) {
    return allocation.uses([&](Form used) { return used == form; });
  };
  if (allocation.picks.empty() || allocation.uses(is_calibrated)) return own;
  for (const Form form : {Form::dynamic, Form::by_token}) {
    if (uses(form)) return form;
  }
  if (has_blocks(own) && allocation.uses(has_blocks)) return own;
  const auto is_not_own = [&](const Item& item) { return item.offers.front().form != own; };
  const bool had_no_choice = std::ranges::all_of(allocation.menu->items, is_not_own);
  return !had_no_choice && allocation.uses([](Form form) { return row_of(form).has_codes(); })
             ? Form::stored
             : own;
}

}  // namespace

bool Allocation::uses(const std::function<bool(Form)>& accepts) const {
  if (menu->items.empty()) return accepts(menu->options.scheme.form);
  for (size_t i = 0; i < picks.size(); ++i) {
    const Item& item = menu->items[i];
    if ((item.has_weights || is_weighted(*item.node)) && accepts(offer(i).form)) return true;
  }
  return false;
}

Allocation allocate(const Menu& menu, std::span<const Form> forms, Prices prices) {
  const std::vector<std::optional<uint8_t>> others = pick_by_group(menu, forms, prices);
  Allocation allocation{&menu};
  for (const std::optional<uint8_t> pick : others) allocation.picks.push_back(pick.value_or(0));
  if (std::ranges::contains(forms, Form::integer) && !menu.tensors.empty()) {
    YesOrNo choices;
    // For each tensor: whether it is rounded, has codes, and has only codes. It is converted if it
    // exists both ways. Charging each way by itself comes to the same, since it exists in one.
    for (const CodedTensor& tensor : menu.tensors) {
      choices.add(prices.noise * tensor.noise + tensor.extra_time, 0);
      choices.require(choices.add(tensor.conversion, 0), 3 * tensor.source);
      choices.add(0, tensor.is_converted ? 0 : tensor.conversion);
    }
    std::vector<std::optional<uint8_t>> coded;
    for (size_t i = 0; i < menu.items.size(); ++i) {
      const Item& item = menu.items[i];
      const auto cost_of = [&](std::optional<uint8_t> pick) {
        return pick ? cost_at(prices, item.offers[*pick].figures) : kNever;
      };
      coded.push_back(find_offer(item, [](const Offer& offer) {
        return offer.asked == Form::integer && offer.form == Form::integer;
      }));
      const size_t in_integers = choices.add(cost_of(coded[i]), coded[i] ? cost_of(others[i]) : 0);
      for (const size_t tensor : item.tensors) {
        choices.require(in_integers, 3 * tensor + 1);
        choices.require(3 * tensor + 2, in_integers);
      }
    }
    const std::vector<bool> answers = cheapest_answers(choices);
    for (size_t i = 0; i < coded.size(); ++i) {
      if (coded[i] && answers[3 * menu.tensors.size() + i]) allocation.picks[i] = *coded[i];
    }
  }
  allocation.figures = total_of(allocation);
  return allocation;
}

std::vector<Allocation> frontier(const Menu& menu, std::span<const Form> forms,
                                 double highest_price, std::optional<double> most_size) {
  std::vector<Allocation> points;
  const auto at = [&](double price) { return allocate_within(menu, forms, price, most_size); };
  // Halves the span of prices until its ends are too alike for a point between them to matter.
  const auto fill = [&](this const auto& self, double low, const Allocation& noisy, double high,
                        const Allocation& quiet) -> void {
    const double gap = cost_at({}, quiet.figures) - cost_at({}, noisy.figures);
    if (noisy.figures.noise <= kPolicy.alike_noise * quiet.figures.noise ||
        gap < kPolicy.alike_cost || high < 1.01 * low)
      return;
    const double middle = std::sqrt(low * high);
    const Allocation between = at(middle);
    self(low, noisy, middle, between);
    points.push_back(between);
    self(middle, between, high, quiet);
  };
  constexpr double kLowestPrice = 1e-3;
  const Allocation cheapest = points.emplace_back(at(0));
  const Allocation best = at(highest_price);
  fill(kLowestPrice, cheapest, highest_price, best);
  points.push_back(best);
  points.erase(std::ranges::unique(points).begin(), points.end());
  return points;
}

double cost_of(const Figures& figures) {
  return figures.time * std::pow(figures.size, kPolicy.size_exponent);
}

double loss_of(const Study& study, const Allocation& allocation, const Figures& figures) {
  const bool rounds_inputs =
      allocation.uses([](Form form) { return row_of(form).input != Rounding::none; });
  const double error = std::sqrt(study.weight_of_noise() * figures.noise);
  return cost_of(figures) * (rounds_inputs && study.costs.is_measured ? kPolicy.least_speedup : 1) *
         (1 + kPolicy.price_of_error * error);
}

double price_of_noise(const Study& study, const Figures& figures) {
  const double slope = kPolicy.price_of_error * std::sqrt(study.weight_of_noise());
  const double error = std::sqrt(figures.noise) + 1e-6;
  return figures.time * slope / (2 * error * (1 + slope * error));
}

PlanOptions plan_options(const Allocation& allocation, std::string_view reason) {
  const Menu& menu = *allocation.menu;
  PlanOptions options = menu.options;
  const Form own = options.scheme.form;
  const Form main = main_form_of(allocation);
  options.scheme = in_form(std::move(options.scheme), main);
  const Allocation fastest = allocate(menu, std::array{own, Form::stored}, {.size = 0});
  for (size_t i = 0; i < menu.items.size(); ++i) {
    const Item& item = menu.items[i];
    const Offer& offer = allocation.offer(i);
    const bool is_as_planned = offer.asked == own && main == own && item.has_weights;
    if (offer.form != Form::wide &&
        (is_as_planned ? !item.is_measured && (item.follows || offer.form != Form::integer)
                       : item.follows || (!item.has_weights && !is_calibrated(main))))
      continue;
    std::string why = item.obstacle;
    if (offer.form == Form::blocks4 && own != Form::blocks4) {
      why = "--max-size needs 4-bit weights there";
    } else if (why.empty() && offer.form != main) {
      why = fastest.offer(i).form == own ? reason : "integers would not make it faster";
    }
    options.assigned.try_emplace(item.node->name, is_as_planned ? own : offer.form, why);
  }
  return options;
}

}  // namespace onnxq

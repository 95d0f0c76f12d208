// One allocator for all forms: the least sum of time, size and noise, each at its price.
#pragma once

#include "choose/menu.h"

namespace onnxq {

/// What a unit of each is worth, in shares of the float model's time.
struct Prices {
  double noise = 0;
  double size = kPolicy.price_of_size;
};

/// Without a budget, the least loss is at a price below this for any model under 80 dB.
constexpr double kHighestUsualPrice = 1e5;

struct Allocation {
  const Menu* menu = nullptr;
  std::vector<uint8_t> picks;  ///< For each item, the position of its offer.
  Figures figures;

  const Offer& offer(size_t item) const { return menu->items[item].offers[picks[item]]; }
  /// Whether a node with weights has a form that `accepts`.
  bool uses(const std::function<bool(Form)>& accepts) const;
  bool operator==(const Allocation& other) const {
    return menu == other.menu && picks == other.picks;
  }
};

/// Among the offers that were asked for as one of `forms`, or else each item's first.
Allocation allocate(const Menu& menu, std::span<const Form> forms, Prices prices);

/// The best allocations for prices of noise from 0 to `highest_price`, by falling noise. Each is no
/// larger than `most_size`, or else as small as can be.
std::vector<Allocation> frontier(const Menu& menu, std::span<const Form> forms,
                                 double highest_price = kHighestUsualPrice,
                                 std::optional<double> most_size = {});

/// The one measure by which models are compared, without and with their error.
double cost_of(const Figures& figures);
double loss_of(const Study& study, const Allocation& allocation, const Figures& figures);

/// The price of noise at which a model with these figures has the least loss.
double price_of_noise(const Study& study, const Figures& figures);

/// What makes the planner follow an allocation. `reason` is for a layer that it took out of the
/// fastest form.
PlanOptions plan_options(const Allocation& allocation, std::string_view reason);

}  // namespace onnxq

#include "target/costs.h"

namespace onnxq {
namespace {

Price times(const Price& price, double factor) {
  return {price.product * factor, price.element * factor, price.call * factor,
          price.weight * factor};
}

}  // namespace

double Costs::time(const Load& load, Form form) const {
  const auto row = std::ranges::find_if(
      rows, [&](const WorkCost& entry) { return entry.work == load.work && entry.form == form; });
  if (row == rows.end()) return form == Form::floating ? 0 : time(load, Form::floating);
  const Price& price = row->price;
  return price.product * load.products + price.element * load.elements + price.call * load.calls +
         price.weight * load.weights;
}

void add_nominal_rows(Costs& costs, Form form, double factor, double conversion_factor) {
  // Round figures for one core. Only their ratios matter.
  constexpr Price kNominal{.product = 0.02, .element = 0.25, .call = 500};
  for (int work = 0; work <= static_cast<int>(Work::conversion); ++work) {
    const bool converts = static_cast<Work>(work) == Work::conversion;
    costs.rows.push_back(
        {static_cast<Work>(work), form, times(kNominal, converts ? conversion_factor : factor)});
  }
}

Costs nominal_costs(const std::vector<Form>& fast) {
  Costs costs;
  add_nominal_rows(costs, Form::floating, 1, 0);
  for (const Form form : fast) {
    if (row_of(form).input != Rounding::none) add_nominal_rows(costs, form, 0.5, 0);
  }
  return costs;
}

Costs with_slower_integers(Costs costs, double factor) {
  for (WorkCost& row : costs.rows) {
    if (row.form != Form::floating) row.price = times(row.price, factor);
  }
  return costs;
}

}  // namespace onnxq

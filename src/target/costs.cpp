#include "target/costs.h"

namespace onnxq {
namespace {

Price times(const Price& price, double factor) {
  return {price.product * factor, price.element * factor, price.call * factor,
          price.weight * factor};
}

}  // namespace

/// MLAS's fast integer Conv takes inputs in fours and outputs in eights, and its depthwise one
/// channels in sixteens (core/mlas/lib/convsym.cpp).
Work work_of_conv(const Layer& layer) {
  if (layer.is_depthwise())
    return layer.in_channels % 16 == 0 ? Work::depthwise : Work::depthwise_unaligned;
  if (layer.in_channels < 4) return Work::stem;
  const bool is_aligned = layer.groups == 1 && layer.in_channels % 4 == 0 &&
                          layer.out_channels % 8 == 0 && layer.out_channels >= 16;
  return is_aligned ? Work::dense : Work::dense_unaligned;
}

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
  for (const auto& [name, work] : choices(Work{})) {
    costs.rows.push_back(
        {work, form, times(kNominal, work == Work::conversion ? conversion_factor : factor)});
  }
}

Costs measured_costs(std::vector<WorkCost> rows) {
  return {.rows = std::move(rows), .is_measured = true, .joins_float_convs = true};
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

#include "target/costs.h"

#include <algorithm>

namespace onnxq {
namespace {

Price times(const Price& price, double factor) {
  return {price.product * factor, price.element * factor, price.call * factor};
}

}  // namespace

const WorkCost& Costs::of(Work work) const {
  return *std::ranges::find(rows, work, &WorkCost::work);
}

Costs avx2_costs() {
  return {.rows =
              {
#include "target/ort_cpu_costs.inc"
              },
          .is_measured = true};
}

Costs vnni_costs() {
  return {.rows =
              {
#include "target/ort_vnni_costs.inc"
              },
          .is_measured = true};
}

Costs wasm_costs() {
  return {.rows =
              {
#include "target/wasm_costs.inc"
              },
          .is_measured = true};
}

Costs estimated_costs(double conversions) {
  Costs costs{avx2_costs().rows};
  for (WorkCost& row : costs.rows)
    row.in_integers = times(row.in_float, row.work == Work::conversion ? conversions : 0.5);
  return costs;
}

Costs with_slower_integers(Costs costs, double factor) {
  for (WorkCost& row : costs.rows) row.in_integers = times(row.in_integers, factor);
  return costs;
}

}  // namespace onnxq

#include "request/label_budget.h"

#include "emit/emit.h"
#include "emit/finish.h"
#include "measure/blame.h"

namespace onnxq {

void limit_label_drop(Budget& budget, const Runtime& runtime, const QuantizeOptions& options,
                      const LabelScorer& score) {
  if (!options.max_label_drop) return;
  // One changed answer in a hundred is a drop of 0.01, whatever the subtraction rounds it to.
  constexpr double kRounding = 1e-12;
  budget.max_label_drop = *options.max_label_drop;
  budget.label_drop = [runtime, score, effort = options.effort](const Model& prepared,
                                                                const Plan& plan) {
    const Model candidate = has_twin(plan)
                                ? finish(emit_to_measure(runtime, prepared, plan), Effort::plain)
                                : finish(emit(prepared, plan), effort);
    try {
      return score(deployed(runtime), candidate)[0].drop() - kRounding;
    } catch (const RuntimeFailure& failure) {
      blame_provider(runtime, candidate, failure);
      throw;
    }
  };
}

}  // namespace onnxq

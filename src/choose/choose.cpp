#include "choose/choose.h"

#include "choose/explain.h"
#include "choose/narrow.h"
#include "choose/rotations.h"

namespace onnxq {
namespace {

Runtime runtime_for(Runtime runtime, const Samples& samples) {
  // x86 has only slow kernels for int8 activations, and their simulation ranks candidates as well.
  if (runtime.integers == Integers::signed_kernels) runtime.integers = Integers::simulated;
  // Samples run side by side. One alone gets all the cores.
  if (samples && samples->size() == 1) runtime.threads_per_run = runtime.threads;
  return runtime;
}

Split split_for(const Runtime& runtime, const Subject& subject, const Constraints& constraints,
                const Policy& policy) {
  if (!subject.samples || (!policy.refines && !has_choice(constraints))) return {subject.samples};
  return split_samples(runtime, subject.samples,
                       constraints.budget.limits_error() && !subject.eval
                           ? policy.most_held_out_for_budgets
                           : policy.most_held_out);
}

}  // namespace

Quantization choose(Job& job, const Subject& subject, Constraints constraints,
                    const Policy& policy) {
  const Split split = split_for(job.runtime, subject, constraints, policy);
  Study study{runtime_for(job.runtime, subject.samples),
              cpu_device(job.runtime),
              policy,
              subject,
              std::move(constraints),
              split};
  std::optional<Observed> observed;
  std::optional<double> integer_speedup;
  const Form form = boldest(study.constraints.forms);
  const bool rotates = may_rotate(study);
  const bool needs_time = has_choice(study.constraints) || (rotates && !study.constraints.replay);
  if (needs_time || is_calibrated(form)) observed.emplace(study, form, Variant{subject.prepared});
  job.finish_stage("session");
  if (needs_time) integer_speedup = narrow_forms(study, *observed);
  if (rotates) {
    observed.reset();
    choose_rotations(study);
  }
  Finals finals(study, ranged_menus(study, std::exchange(observed, std::nullopt)));
  job.finish_stage("calibrate");

  Finalist& winner = finals.run();
  Quantization result{winner.variant,   winner.options,    std::move(winner.plan),
                      winner.is_fitted, study.fit_samples, study.overrules_costs};
  if (split.held_out != split.fit) result.held_out = split.held_out;
  result.held_out_chose = finals.finalists().size() > 1;
  result.eval_chose = subject.eval && study.constraints.budget.limits_error();
  result.form_reason = explain_form(study, finals, winner);
  result.steps = list_finalists(study, finals, winner);
  result.alternatives = list_alternatives(study, finals, winner, integer_speedup);
  job.finish_stage(winner.score || winner.is_fitted ? "refine" : "plan");
  return result;
}

}  // namespace onnxq

#include "choose/narrow.h"

#include "choose/allocate.h"
#include "core/text.h"
#include "emit/emit.h"
#include "runtime/timing.h"

namespace onnxq {
namespace {

constexpr Prices kTimeAlone{.size = 0};

void use_costs(Study& study, Costs costs) {
  study.costs = std::move(costs);
  const Model& model = study.subject.prepared;
  study.float_time =
      std::max(estimate_workload(model, study.sizes, study.costs).reference_time(model), 1.0);
}

void count_samples(Study& study) {
  const Policy& policy = study.policy;
  const Model& model = study.subject.prepared;
  const double seconds =
      1e-9 * estimate_workload(model, study.sizes, nominal_costs({}), Extent::sample)
                 .reference_time(model);
  const auto count = [&](double allowed, size_t fewest, size_t most) {
    return static_cast<size_t>(std::clamp<double>(
        allowed / (seconds + 1e-9), static_cast<double>(fewest), static_cast<double>(most)));
  };
  study.sensitivity_samples = count(policy.sensitivity_seconds, policy.fewest_sensitivity_samples,
                                    policy.most_sensitivity_samples);
  // Cores come in pairs, so an odd sample would take a round by itself.
  study.sensitivity_samples -= study.sensitivity_samples % 2;
  const auto share =
      static_cast<size_t>(policy.least_fit_share * static_cast<double>(study.split.fit->size()));
  const size_t fewest = std::clamp(share, policy.fewest_fit_samples, policy.fit.samples);
  if (!study.fit_samples) study.fit_samples = count(policy.fit_seconds, fewest, policy.fit.samples);
}

/// Where costs cannot tell forms apart, the scheme's own is taken to be the fast one.
void use_nominal_costs(Study& study) {
  Constraints& constraints = study.constraints;
  const Form own = constraints.scheme.form;
  std::erase_if(constraints.forms, [&](Form form) {
    return form != own && form != study.costs.reference && row_of(form).input != Rounding::none;
  });
  if (study.costs.reference == Form::floating)
    use_costs(study, nominal_costs({own, has_blocks(own) ? Form::blocks8 : own}));
}

/// The costs whose fastest mix really is the fastest on this machine.
void tune_costs(Study& study, const std::shared_ptr<const Variant>& variant) {
  const Costs listed =
      study.costs.is_measured ? study.costs : target_named(TargetName::ort_cpu).costs;
  std::optional<Session> best;
  Costs best_costs;
  std::vector<uint8_t> tried;
  for (const double slowness : kPolicy.tuned_slowness) {
    use_costs(study, with_slower_integers(listed, slowness));
    const Menu menu =
        make_menu(study, variant, study.constraints.scheme.form, study.constraints.forms);
    const Allocation fastest = allocate(menu, study.constraints.forms, kTimeAlone);
    if (best && fastest.picks == tried) continue;
    tried = fastest.picks;
    const Session session(study.runtime,
                          emit(variant->model, make_plan(variant->model, variant->calibration,
                                                         plan_options(fastest, ""))));
    const std::vector<double> times =
        best ? time_sessions(study.runtime, std::array{*best, session}, study.split.fit->load(0))
             : std::vector<double>();
    if (best && times[0] < kPolicy.clear_timing_gain * times[1]) continue;
    best = session;
    best_costs = study.costs;
  }
  use_costs(study, std::move(best_costs));
}

std::string gains_too_little(const Study& study, double speedup) {
  const char* source = study.constraints.tunes ? "on this machine" : "by the target's costs";
  const bool has_dynamic = std::ranges::any_of(study.constraints.forms, is_dynamic);
  const std::string gain =
      speedup < 1.005 ? "no faster" : fmt::format("only {:.0f}% faster", 100 * (speedup - 1));
  return fmt::format("{}, {} would make this model {}, and less accurate", source,
                     has_dynamic ? "calibrated ranges" : "integers", gain);
}

}  // namespace

std::optional<double> narrow_forms(Study& study, const Observed& observed) {
  Constraints& constraints = study.constraints;
  const auto variant = std::make_shared<const Variant>(observed.glance());
  study.sizes = variant->calibration.statistics;
  for (const auto& [name, tensor] : study.subject.prepared.constants)
    study.float_bytes += static_cast<double>(byte_size(tensor));
  count_samples(study);
  use_costs(study, constraints.scheme.target.costs);
  const bool has_costs =
      study.costs.is_measured && study.float_time >= kPolicy.least_estimated_time;
  if (constraints.tunes) {
    tune_costs(study, variant);
  } else if (!has_costs || constraints.ignores_costs) {
    study.overrules_costs = has_costs && study.policy.refines;
    use_nominal_costs(study);
    return std::nullopt;
  }
  std::vector<Form> rounding = constraints.forms;
  std::erase_if(rounding, [](Form form) { return row_of(form).input == Rounding::none; });
  if (rounding.empty() || rounding.size() == constraints.forms.size()) return std::nullopt;
  std::ranges::sort(rounding, {}, [](Form form) { return row_of(form).input; });
  const Menu menu = make_menu(study, variant, rounding.back(), constraints.forms);
  std::vector<Form> kept = constraints.forms;
  std::erase_if(kept, [&](Form form) { return std::ranges::contains(rounding, form); });
  double time = 1;
  double safe_time = 1;
  std::optional<double> speedup;
  for (const Form form : rounding) {
    // The menu's model was rewritten for calibrated integers, and no other form gains by that.
    const double scale =
        is_calibrated(form) ? 1 : time / allocate(menu, kept, kTimeAlone).figures.time;
    kept.push_back(form);
    const double with_it = scale * allocate(menu, kept, kTimeAlone).figures.time;
    // Forms that measure their ranges as they run are rivals for each layer, not for the model.
    if ((is_dynamic(form) ? safe_time : time) >= kPolicy.least_speedup * with_it) {
      time = with_it;
      if (row_of(form).input == Rounding::by_block) safe_time = time;
      continue;
    }
    if (constraints.requires_form && form == constraints.scheme.form) {
      study.overrules_costs = true;
      use_nominal_costs(study);
      return std::nullopt;
    }
    kept.pop_back();
    if (!is_calibrated(form)) continue;
    constraints.forms = kept;
    if (constraints.form_reason.empty())
      constraints.form_reason = gains_too_little(study, time / with_it);
    speedup = 1 / allocate(menu, std::array{form}, kTimeAlone).figures.time;
  }
  constraints.forms = std::move(kept);
  return speedup;
}

}  // namespace onnxq

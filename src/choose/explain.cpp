#include "choose/explain.h"

#include <cmath>

namespace onnxq {
namespace {

/// "integers in 52 of 54 layers".
std::string describe_forms(const Allocation& point) {
  std::vector<Form> forms;
  for (size_t i = 0; i < point.picks.size(); ++i) {
    const Item& item = point.menu->items[i];
    if (item.has_weights && is_weighted(*item.node)) forms.push_back(point.offer(i).form);
  }
  if (forms.empty()) return std::string(row_of(point.menu->options.scheme.form).label);
  const Form named = std::ranges::contains(forms, Form::wide) ? Form::wide : boldest(forms);
  return fmt::format("{} in {} of {} layers", row_of(named).label, std::ranges::count(forms, named),
                     forms.size());
}

const Allocation* best_point(const Finals& finals,
                             const std::function<bool(const Allocation&)>& accepts,
                             const std::function<double(const Allocation&)>& key) {
  const Allocation* best = nullptr;
  for (const Allocation& point : finals.points()) {
    if (accepts(point) && (!best || key(point) < key(*best))) best = &point;
  }
  return best;
}

double decibels(double noise) { return -10 * std::log10(std::max(noise, 1e-12)); }

}  // namespace

std::string explain_form(const Study& study, const Finals& finals, const Finalist& winner) {
  const Constraints& constraints = study.constraints;
  if (winner.options.scheme.is_calibrated()) return "";
  if (!std::ranges::any_of(constraints.forms, is_calibrated)) return constraints.form_reason;
  if (winner.is_for_budget) return "the budget leaves no layer in integers";
  const auto is_ranged = [](const Allocation& point) { return point.uses(is_calibrated); };
  for (const Finalist& finalist : finals.finalists()) {
    if (is_ranged(finalist.allocation) && !finalist.is_for_budget &&
        !finalist.standing.shortfall.empty())
      return fmt::format("in integers it was far off the float model, at {:.1f} dB",
                         finalist.score->typical_db);
  }
  const Allocation* best = best_point(finals, is_ranged, [&](const Allocation& point) {
    return loss_of(study, point, finals.expected(point));
  });
  if (!best) return "no layer can run in integers";
  const Figures figures = finals.expected(*best);
  return fmt::format("the best mix with integers, at about {:.0f} dB and {:.2f}x {}, is {}",
                     decibels(figures.noise), 1 / figures.time,
                     constraints.tunes ? "on this machine" : "by the target's costs",
                     figures.noise > 0.01 ? "far off the float model" : "not worth its error");
}

std::vector<StepReport> list_finalists(const Study& study, const Finals& finals,
                                       const Finalist& winner) {
  std::vector<StepReport> steps;
  for (const Finalist& finalist : finals.finalists()) {
    if (!finalist.score) continue;
    std::string name = describe_forms(finalist.allocation);
    for (const auto& [applies, step] :
         {std::pair{!finalist.variant->replay.rotations.empty(), "rotation"},
          {finalist.variant->replay.is_equalized || finalist.variant->replay.is_scaled_first,
           "equalization"},
          {finalist.is_fitted, "fitting"},
          {study.constraints.tunes, "tuning"},
          {finalist.is_for_budget && &finalist == &winner, "budget"}}) {
      if (applies) name += fmt::format(", {}", step);
    }
    steps.push_back({std::move(name), &finalist == &winner, finalist.score->typical_db});
  }
  return steps;
}

std::vector<Alternative> list_alternatives(const Study& study, const Finals& finals,
                                           const Finalist& winner,
                                           std::optional<double> integer_speedup) {
  std::vector<Alternative> alternatives;
  if (!winner.score || !has_choice(study.constraints) || study.constraints.budget.is_set())
    return alternatives;
  const auto add = [&](const Allocation* point, std::string flags) {
    if (!point) return;
    const Figures figures = finals.expected(*point);
    const bool knows_time = study.costs.is_measured;
    alternatives.push_back(
        {describe_forms(*point), std::move(flags),
         winner.score->typical_db + decibels(figures.noise) - decibels(winner.measured.noise),
         knows_time ? std::optional(1 / figures.time) : std::nullopt,
         std::llround((figures.size - winner.measured.size) * study.float_bytes)});
  };
  const auto by_loss = [&](const Allocation& point) {
    return loss_of(study, point, finals.expected(point));
  };
  if (integer_speedup)
    alternatives.push_back(
        {"integers wherever they can run", "--prefer integers", {}, integer_speedup});
  if (!winner.allocation.uses(is_calibrated))
    add(best_point(
            finals, [](const Allocation& point) { return point.uses(is_calibrated); }, by_loss),
        "--prefer calibrated");
  const std::optional<double> sqnr = worst_sqnr_db(winner.score->outputs);
  // As under a budget: the cheapest point that aims somewhat below this share of the noise.
  const auto cheapest_within = [&](double share) {
    return best_point(
        finals,
        [&](const Allocation& point) {
          return finals.expected(point).noise <= study.policy.aim * share * winner.measured.noise;
        },
        [](const Allocation& point) { return cost_of(point.figures); });
  };
  if (study.subject.task.name == TaskName::language_model) {
    add(cheapest_within(0.5), fmt::format("--max-kl {:.2g}", winner.measured.noise / 2));
  } else if (sqnr && std::isfinite(*sqnr)) {
    const double limit = std::round(*sqnr + 3);
    add(cheapest_within(std::pow(10, (*sqnr - limit) / 10)), fmt::format("--min-sqnr {}", limit));
  }
  if (winner.allocation.uses(shares_one_range) &&
      std::ranges::contains(study.constraints.forms, Form::stored)) {
    const Allocation* safe = best_point(
        finals, [](const Allocation& point) { return !point.uses(shares_one_range); }, by_loss);
    std::vector<Allocation> stored;
    if (!safe) {
      // That flag equalizes nothing, and the first points are those of the model as it came.
      stored = frontier(*finals.points().front().menu, std::array{Form::stored, Form::floating});
      // Nor does it get the rewrites for integers, so it takes the float model's time.
      for (Allocation& point : stored) point.figures.time = 1;
      safe = &*std::ranges::min_element(stored, {}, by_loss);
    }
    add(safe, "--weights-only");
  }
  return alternatives;
}

}  // namespace onnxq

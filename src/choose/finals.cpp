#include "choose/finals.h"

#include <cmath>
#include <limits>
#include <ranges>

#include "core/text.h"
#include "emit/emit.h"
#include "fit/sweep.h"
#include "runtime/timing.h"
#include "task/closeness.h"

namespace onnxq {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();
constexpr double kLeastNoise = 1e-12;

/// The mean over the samples, or what the task's score shows beyond doubt if that is more. A score
/// at its mark for far off counts as a fixed noise, and the share of cases that change goes with
/// its root.
double noise_of(const Evaluation& score) {
  const std::optional<TaskScore>& task = score.task;
  if (task && task->name == TaskName::language_model) return std::max(task->score, kLeastNoise);
  const double noise = std::fmin(std::pow(10, -score.typical_db / 10), 1 / kLeastNoise);
  if (!task) return noise;
  const TaskRow& row = task_row(task->name);
  const double perfect = row.lower_is_better() ? 0 : 1;
  const double share = std::max(std::abs(task->score - perfect) - task->uncertainty, 0.0) /
                       std::abs(row.far_off - perfect);
  return std::max(noise, kPolicy.noise_when_far_off * share * share);
}

/// A task's score does not say how much less noise would do, while the SQNR does.
double headroom_when_far_off(const Evaluation& score) {
  const double missing_db =
      score.task ? 0 : kFarOffDb - worst_sqnr_db(score.outputs).value_or(kFarOffDb);
  return missing_db > 0 ? kPolicy.aim * std::pow(10, -missing_db / 10) : kPolicy.aim_when_far_off;
}

bool is_scaled(const Variant& variant) {
  return variant.replay.is_equalized || variant.replay.is_scaled_first;
}

template <class Range>
auto* least_by(Range&& candidates, const auto& key) {
  const auto found = std::ranges::min_element(candidates, {}, key);
  return found == candidates.end() ? nullptr : &*found;
}

}  // namespace

/// Once a limit holds, doing better than it is worth nothing.
double Finals::merit(const Allocation& point, Figures figures, bool is_for_budget) const {
  const Budget& budget = study_.constraints.budget;
  if (is_for_budget && budget.max_bytes) figures.size = 1;
  return is_for_budget && budget.limits_error() && !budget.max_bytes
             ? cost_of(figures)
             : loss_of(study_, point, figures);
}

Figures Finals::expected(const Allocation& point) const {
  const auto log_noise = [](const Figures& figures) {
    return std::log(std::max(figures.noise, kLeastNoise));
  };
  const Finalist* nearest = least_by(finalists_, [&](const Finalist& finalist) {
    return std::pair(finalist.allocation.menu != point.menu,
                     std::abs(log_noise(finalist.allocation.figures) - log_noise(point.figures)));
  });
  Figures figures = point.figures;
  if (!nearest) return figures;
  if (nearest->allocation == point) return nearest->measured;
  const double surprise =
      std::exp(log_noise(nearest->measured) - log_noise(nearest->allocation.figures));
  // Bad news about another variant may be that variant's own fault.
  figures.noise *=
      nearest->allocation.menu == point.menu ? surprise : std::min(surprise, std::sqrt(surprise));
  return figures;
}

double Finals::noise_ceiling(bool is_for_budget) const {
  double ceiling = kUnlimited;
  double aim = study_.policy.aim;
  bool has_result = false;
  for (const Finalist& finalist : finalists_) {
    if (finalist.is_for_budget != is_for_budget) continue;
    ceiling = std::min(ceiling, finalist.measured.noise * finalist.standing.headroom * aim);
    if (!finalist.standing.shortfall.empty()) aim *= aim;
    has_result = true;
  }
  return is_for_budget && !has_result ? study_.constraints.budget.most_noise() * aim : ceiling;
}

bool Finals::add_weights_menu() {
  if (std::exchange(has_weights_menu_, true)) return false;
  std::optional<Menu> menu = weights_menu(study_);
  if (menu) menus_.push_back(std::move(*menu));
  return menu.has_value();
}

/// Rounding the weights alone ruins a layer whose small weights meet large inputs.
bool Finals::add_scaled_menu(const Finalist& far_off) {
  const Menu& unscaled = *far_off.allocation.menu;
  if (shares_one_range(unscaled.options.scheme.form) || is_scaled(*far_off.variant) ||
      !study_.policy.refines || study_.constraints.replay || std::exchange(has_scaled_menu_, true))
    return false;
  std::optional<Menu> menu = scaled_weights_menu(study_, unscaled);
  if (menu) menus_.push_back(std::move(*menu));
  return menu.has_value();
}

void Finals::draw_frontier(bool is_for_budget, std::vector<Allocation>& points) const {
  const Constraints& constraints = study_.constraints;
  const std::vector<Form> forms = is_for_budget ? all_forms(constraints) : constraints.forms;
  std::optional<double> most_size;
  if (is_for_budget && constraints.budget.max_bytes)
    most_size =
        static_cast<double>(*constraints.budget.max_bytes) / study_.float_bytes - size_overhead_;
  const double highest_price =
      is_for_budget && constraints.budget.limits_error() ? 1e14 : kHighestUsualPrice;
  points.clear();
  for (const Menu& menu : menus_) {
    const Form own = menu.options.scheme.form;
    if (!is_for_budget && !std::ranges::contains(forms, own)) continue;
    std::vector<Allocation> line = frontier(menu, forms, highest_price, most_size);
    // A point must not be another menu's, nor the float model itself.
    const auto is_wanted = [&](Form form) {
      return shares_one_range(own)
                 ? (constraints.requires_form ? row_of(form).input == row_of(own).input
                                              : shares_one_range(form))
                 : form != Form::floating;
    };
    const Allocation first = line.front();
    std::erase_if(line, [&](const Allocation& point) { return !point.uses(is_wanted); });
    if (line.empty() && (points.empty() || !shares_one_range(own))) line = {first};
    points.append_range(line);
  }
  const auto fits = [&](const Allocation& point) {
    return point.figures.size <= most_size.value_or(kUnlimited);
  };
  if (std::ranges::any_of(points, fits)) {
    std::erase_if(points, std::not_fn(fits));
  } else {
    points = {*least_by(points, [](const Allocation& point) { return point.figures.size; })};
  }
}

Finalist Finals::sketch(const Allocation& point, bool is_for_budget) {
  const Constraints& constraints = study_.constraints;
  const bool is_limited = is_for_budget && constraints.budget.limits_error();
  Finalist finalist{.allocation = point,
                    .variant = point.menu->variant,
                    .options = plan_options(
                        point, is_limited ? "the accuracy budget needs it"
                                          : "it causes much of the error and little of the time"),
                    .measured = point.figures,
                    .is_for_budget = is_for_budget};
  const bool scales =
      constraints.replay
          ? constraints.replay->is_equalized
          : study_.policy.refines && point.uses([](Form form) { return form == Form::blocks4; });
  if (scales && !shares_one_range(point.menu->options.scheme.form) &&
      !is_scaled(*finalist.variant)) {
    if (!scaled_) scaled_ = std::make_shared<Variant>(scaled_by_inputs(study_, *finalist.variant));
    finalist.variant = scaled_;
  }
  const Variant& variant = *finalist.variant;
  finalist.plan = constraints.own_rules
                      ? constraints.own_rules->plan(variant.calibration)
                      : make_plan(variant.model, variant.calibration, finalist.options);
  return finalist;
}

bool Finals::is_too_large(const Finalist& finalist) {
  const Budget& budget = study_.constraints.budget;
  const uint64_t bytes =
      budget.max_bytes ? budget.size_of(finalist.variant->model, finalist.plan) : 0;
  if (bytes <= budget.max_bytes.value_or(0)) return false;
  const double overhead =
      static_cast<double>(bytes + 1) / study_.float_bytes - finalist.allocation.figures.size;
  if (finalist.is_for_budget && overhead <= size_overhead_ && has_weights_menu_)
    require_size(budget, bytes, "with 4-bit weights in every layer that has a kernel for them");
  size_overhead_ = std::max(size_overhead_, overhead);
  return true;
}

void Finals::fit(Finalist& finalist) const {
  const Policy& policy = study_.policy;
  const Model& model = finalist.variant->model;
  const std::optional<Replay>& replay = study_.constraints.replay;
  finalist.is_fitted =
      (replay ? replay->is_fitted : policy.refines) && can_be_fitted(model, finalist.plan);
  if (!finalist.is_fitted) return;
  const bool has_four_bits =
      std::ranges::any_of(std::views::values(finalist.plan.nodes), [](const NodePlan& node) {
        return node.constants.contains(1) && bit_width(node.constants.at(1).codes.type) < 8;
      });
  const FitEffort& effort = has_four_bits ? policy.thorough_fit : policy.fit;
  fit_layers(
      study_.runtime, *study_.device, model,
      *spread_of(study_.split.fit,
                 has_four_bits ? effort.samples : study_.fit_samples.value_or(effort.samples)),
      effort, finalist.plan);
}

void Finals::judge(Finalist& finalist) {
  const Subject& subject = study_.subject;
  const bool is_on_eval =
      finalist.is_for_budget && subject.eval && study_.constraints.budget.limits_error();
  std::optional<Evaluator>& evaluator = is_on_eval ? on_eval_ : judge_;
  if (!evaluator)
    evaluator.emplace(study_.runtime, subject.prepared,
                      is_on_eval ? subject.eval : study_.split.held_out, subject.task,
                      &subject.original);
  const Model model = emit_to_measure(study_.runtime, finalist.variant->model, finalist.plan);
  const Contestant contestant = evaluator->load(study_.runtime, model);
  finalist.score = evaluator->evaluate(contestant, "comparing");
  finalist.measured.noise = noise_of(*finalist.score);
  if (!study_.constraints.tunes) return;
  const std::vector<double> times =
      time_sessions(study_.runtime,
                    std::array{Session(study_.runtime, subject.original), contestant.as_shipped()},
                    study_.split.fit->load(0), 1);
  finalist.measured.time = times[1] / times[0];
}

/// Prices the lossy forms of these layers out of every menu. Throws if that leaves them no other.
void Finals::keep_safe(const std::vector<std::string>& layers) {
  constexpr double kProhibitive = 1e6;
  bool has_changed = false;
  for (Menu& menu : menus_) {
    for (Item& item : menu.items) {
      if (!std::ranges::contains(layers, user_name(*item.node))) continue;
      for (Offer& offer : item.offers) {
        if (row_of(offer.form).is_safe()) continue;
        has_changed |= std::exchange(offer.figures.time, kProhibitive) < kProhibitive;
      }
    }
  }
  if (has_changed) return;
  throw BudgetError(
      fmt::format("the budget cannot be checked: on these samples nothing that is compared depends "
                  "on {}; nothing was written; "
                  "give samples that reach every layer, or leave those out with --exclude-nodes",
                  quote_list(layers)));
}

/// Makes the finalist one of the budget's round.
Standing Finals::check_budget(Finalist& finalist) {
  const Budget& budget = study_.constraints.budget;
  const bool was_for_budget = std::exchange(finalist.is_for_budget, true);
  if (!finalist.score || (!was_for_budget && study_.subject.eval && budget.limits_error()))
    judge(finalist);
  const std::optional<TaskScore>& task = finalist.score->task;
  if ((budget.min_score || budget.max_kl) && task && !can_fail(*task) &&
      study_.runtime.monitor.warning) {
    study_.runtime.monitor.warning(
        "on these samples, a model that ignores its input would score well too, so the budget says "
        "little; give more varied samples, or add --min-sqnr");
  }
  if (!budget.limits_error()) return {"", kUnlimited};
  const Model& model = finalist.variant->model;
  const std::vector<std::string> unchecked =
      budget.unchecked_layers(model, finalist.plan, *finalist.score);
  if (unchecked.empty()) return budget.check(model, finalist.plan, *finalist.score);
  keep_safe(unchecked);
  return {"no figure for " + quote_list(unchecked), kUnlimited};
}

Finalist* Finals::run_round(bool is_for_budget) {
  const Constraints& constraints = study_.constraints;
  std::vector<Allocation> of_budget;
  std::vector<Allocation>& points = is_for_budget ? of_budget : points_;
  const auto in_round = [&](const Finalist& finalist) {
    return finalist.is_for_budget == is_for_budget;
  };
  const auto rank = [&](const Finalist& finalist) {
    return std::pair(!finalist.standing.shortfall.empty(),
                     merit(finalist.allocation, finalist.measured, is_for_budget));
  };
  const auto promise = [&](const Allocation& point) {
    return merit(point, expected(point), is_for_budget);
  };
  draw_frontier(is_for_budget, points);
  for (size_t count = 0;;) {
    Finalist* best = least_by(std::views::filter(finalists_, in_round), rank);
    const bool holds = best && best->standing.shortfall.empty();
    // Beyond the limit the safe model has one turn, and a second if it too was far off.
    if (!is_for_budget && count >= study_.policy.finalists + (holds ? 1 : 2)) return best;
    const auto is_new = [&](const Allocation& point) {
      return std::ranges::none_of(finalists_, [&](const Finalist& finalist) {
        return in_round(finalist) && finalist.allocation == point;
      });
    };
    const bool may_go_on = count < study_.policy.finalists || (is_for_budget && !holds);
    const Allocation* next = least_by(
        std::views::filter(points,
                           [&, ceiling = noise_ceiling(is_for_budget)](const Allocation& point) {
                             return may_go_on && is_new(point) && expected(point).noise <= ceiling;
                           }),
        promise);
    // The safe model is observed only if it could win without any noise, in the float model's time.
    const auto beats_safe = [&](const Allocation& point, const Figures& figures) {
      return merit(point, figures, is_for_budget) <=
             cost_of({1, is_for_budget && constraints.budget.max_bytes ? 1 : figures.size});
    };
    const bool is_safe_beaten = (holds && beats_safe(best->allocation, best->measured)) ||
                                (next && beats_safe(*next, expected(*next)));
    if ((is_for_budget || !constraints.requires_form) && !is_safe_beaten && add_weights_menu()) {
      draw_frontier(is_for_budget, points);
      continue;
    }
    if (holds && (!next || study_.policy.least_promise * promise(*next) >= rank(*best).second)) {
      // The safe model gets its turn even after the others have used up theirs.
      const auto is_safe = [](const Allocation& point) { return !point.uses(shares_one_range); };
      next = may_go_on ? nullptr : least_by(std::views::filter(points, is_safe), promise);
      if (!next || !is_new(*next) || promise(*next) >= rank(*best).second) return best;
    }
    if (!next) {
      // The last resort: the safe model at its best, or else the least noise that there is.
      next = least_by(points, [&](const Allocation& point) {
        const bool is_ranged = point.uses(shares_one_range);
        return std::pair(is_ranged,
                         is_ranged || is_for_budget ? point.figures.noise : promise(point));
      });
      if (!is_new(*next)) return best;
    }
    Finalist finalist = sketch(*next, is_for_budget);
    if (is_for_budget && is_too_large(finalist)) {
      if (points.size() == 1) add_weights_menu();
      draw_frontier(is_for_budget, points);
      continue;
    }
    fit(finalist);
    judge(finalist);
    const bool is_far_off = closeness_of(*finalist.score) == Closeness::far_off;
    finalist.standing = is_for_budget ? check_budget(finalist)
                        : is_far_off  ? Standing{"far off", headroom_when_far_off(*finalist.score)}
                                      : Standing{"", kUnlimited};
    if (best && rank(finalist) < rank(*best)) best->plan = {};
    if (best && !(rank(finalist) < rank(*best))) finalist.plan = {};
    finalists_.push_back(std::move(finalist));
    // Checking a budget may have changed the menus.
    if ((is_far_off && add_scaled_menu(finalists_.back())) || is_for_budget)
      draw_frontier(is_for_budget, points);
    ++count;
  }
}

/// With one form nothing estimates the noise, so each variant is run if there are several.
Finalist& Finals::compare_variants() {
  draw_frontier(false, points_);
  for (const Allocation& point : points_) {
    Finalist& finalist = finalists_.emplace_back(sketch(point, false));
    fit(finalist);
    if (points_.size() > 1) judge(finalist);
  }
  return *least_by(finalists_, [](const Finalist& finalist) { return finalist.measured.noise; });
}

Finalist& Finals::run() {
  const Budget& budget = study_.constraints.budget;
  if (menus_.empty() || std::ranges::any_of(study_.constraints.forms, has_blocks))
    add_weights_menu();
  if (!has_choice(study_.constraints)) return compare_variants();
  if (!budget.is_set()) return *run_round(false);
  draw_frontier(false, points_);
  const Figures usual = least_by(points_, [&](const Allocation& point) {
                          return loss_of(study_, point, point.figures);
                        })->figures;
  if (usual.noise <= study_.policy.sure_miss * budget.most_noise() &&
      usual.size * study_.float_bytes <=
          static_cast<double>(budget.max_bytes.value_or(UINT64_MAX))) {
    Finalist& winner = *run_round(false);
    if (!is_too_large(winner)) {
      winner.standing = check_budget(winner);
      winner.is_for_budget = !winner.standing.shortfall.empty();
      if (!winner.is_for_budget) return winner;
    }
  }
  Finalist& winner = *run_round(true);
  if (winner.standing.shortfall.empty()) return winner;
  const Finalist& last = finalists_.back();
  throw BudgetError(
      fmt::format("the budget cannot hold: with {}, the model reached {}; nothing was written; "
                  "lower the budget "
                  "or keep the float model",
                  budget.max_bytes ? "as little noise as --max-size allows"
                                   : "nearly every weight back in float",
                  last.standing.shortfall));
}

}  // namespace onnxq

#include "search/refine.h"

#include <cmath>
#include <ranges>

#include "core/text.h"
#include "search/holdout.h"
#include "search/tune.h"
#include "search/variants.h"

namespace onnxq {
namespace {

/// Integers that make the whole model less than this much faster are not worth a loss of accuracy.
constexpr double kLeastSpeedup = 1.1;
/// Below this many nanoseconds, calling a model takes about as long as running it, and an estimate
/// of its kernels says nothing.
constexpr double kLeastEstimatedTime = 50'000;
constexpr double kGoodEnoughDb = 35;
constexpr double kNoisyDb = 20;
constexpr double kPoorDb = 15;

size_t count_convs(const Model& model) {
  size_t count = 0;
  for_each_node(model.graph, [&](const Node& node) { count += node.is("Conv") ? 1 : 0; });
  return count;
}

class Refiner {
 public:
  Refiner(const Runtime& runtime, const Model& prepared, const Samples& samples,
          const RefineOptions& options)
      : runtime_(runtime),
        prepared_(prepared),
        options_(options),
        split_(split_for(options, samples)),
        judge_(runtime, prepared, split_.held_out, options.task) {}

  Refined run(const Model& original, const Samples& eval) && {
    if (eval && options_.budget.limits_error())
      on_eval_.emplace(runtime_, prepared_, eval, options_.task);
    if (!options_.scheme.is_calibrated()) {
      settle_on_weights(options_.scheme);
    } else if (form_reason_ = settle_on_integers(original); !form_reason_.empty()) {
      settle_on_weights(with_weights_only(options_.scheme, Form::stored));
    }
    const Recipe& recipe = best_.recipe;
    const Variant& variant = *recipe.variant;
    NameSet wide_nodes;
    for (const auto& [name, assignment] : recipe.plan.assigned) {
      if (assignment.form == Form::wide) wide_nodes.insert(name);
    }
    return {std::move(best_.draft),
            variants_ ? variants_->exact_model(variant) : variant.model,
            variant.method,
            recipe.plan.scheme,
            std::move(form_reason_),
            variant.is_equalized,
            recipe.fitted_to != nullptr,
            split_.held_out == split_.fit ? nullptr : split_.held_out,
            std::move(steps_),
            std::move(wide_nodes)};
  }

 private:
  Recipe nearest_weights(const Scheme& scheme) const {
    return {std::make_shared<Variant>(prepared_),
            {scheme, {}, overridden_forms(prepared_, options_)}};
  }

  void settle_on_weights(const Scheme& scheme) {
    best_ = {};
    variants_.reset();
    steps_.clear();
    take("nearest weights", nearest_weights(scheme));
    meet_size_limit();
    fit();
    meet_error_limit();
  }

  /// Returns why the model should rather run in float; empty if it should not.
  std::string settle_on_integers(const Model& original) {
    variants_.emplace(runtime_, prepared_, split_.fit, options_);
    const Recipe start = start_from(variants_->unscaled());
    if (goes_by_costs() && estimate_speedup(start) < kLeastSpeedup) return gains_too_little(start);
    take("ranges", start);
    const std::shared_ptr<const Variant> equalized = refines() ? choose_variant() : nullptr;
    allocate();
    const auto is_not_worth_it = [&] {
      return goes_by_costs() && estimate_speedup(best_.recipe) < kLeastSpeedup;
    };
    if (is_not_worth_it()) return gains_too_little(best_.recipe);
    meet_size_limit();
    fit();
    if (equalized && deserves_second_fit()) {
      Recipe recipe = start_from(equalized);
      recipe.plan.assigned.insert_range(best_.recipe.plan.assigned);
      attempt("equalization, fitted", fitted(std::move(recipe)), least_gain_of(*equalized));
    }
    if (chooses_widths()) reconsider_widths();
    meet_error_limit();
    if (is_not_worth_it()) return gains_too_little(best_.recipe);
    if (goes_by_costs() && !options_.budget.limits_error() && integers_ruin_it())
      return fmt::format("in integers it was far off the float model, at {:.1f} dB",
                         best_.score.typical_db);
    const double measured =
        options_.tune ? measure_speedup(runtime_, original, best_.draft, split_.fit->load(0)) : 1;
    return measured >= 1
               ? ""
               : fmt::format("integers ran at {:.2f}x the float speed on this machine", measured);
  }

  /// Whether the model is far off, and float layers would at least halve its noise. A task's score
  /// on few samples is rough, so the SQNR must agree with it. Without a task, it must be worse
  /// still.
  bool integers_ruin_it() const {
    const std::optional<TaskScore>& task = best_.score.task;
    const double decibels = best_.score.typical_db;
    bool is_far_off = decibels < kPoorDb;
    if (task) {
      const TaskRow& row = task_row(task->name);
      is_far_off = decibels < kNoisyDb && row.is_worse(task->score, row.far_off);
    }
    if (!is_far_off) return false;
    const Scheme in_float = with_weights_only(options_.scheme, Form::stored);
    return build(nearest_weights(in_float), judge_).score.typical_db >= decibels + 3;
  }

  bool refines() const { return options_.effort != Effort::plain; }

  bool reaches(double decibels) const {
    return worst_sqnr_db(best_.score.outputs).value_or(decibels) >= decibels;
  }

  Workload workload_of(const Model& model, const Variant& observed) const {
    const Costs& costs = options_.scheme.target.costs;
    return estimate_workload(model, observed.calibration.statistics,
                             !costs.is_measured || goes_by_costs() ? costs : estimated_costs());
  }

  double float_time() const {
    const Statistics& sizes = variants_->unscaled()->calibration.statistics;
    return estimate_time(prepared_, {},
                         estimate_workload(prepared_, sizes, options_.scheme.target.costs));
  }

  bool goes_by_costs() const {
    return variants_ && options_.scheme.target.costs.is_measured && runtime_.provider.empty() &&
           refines() && !options_.prefers_integers && !options_.tune && !options_.replay &&
           float_time() >= kLeastEstimatedTime;
  }

  double estimate_speedup(const Recipe& recipe) const {
    const Draft draft = sketch(recipe);
    const auto is_integer = [](const auto& entry) {
      return entry.second.execution == Execution::integer;
    };
    if (std::ranges::none_of(draft.plan.nodes, is_integer)) return 0;
    return float_time() /
           estimate_time(draft.model, draft.plan, workload_of(draft.model, *recipe.variant));
  }

  std::string gains_too_little(const Recipe& recipe) const {
    const double speedup = estimate_speedup(recipe);
    return speedup < 1 ? "by the target's costs, integers would make this model no faster, and "
                         "less accurate"
                       : fmt::format(
                             "by the target's costs, integers would make this model only {:.0f}% "
                             "faster, and less accurate",
                             100 * (speedup - 1));
  }

  /// Every layer in integers that can be, but for those which the user named.
  Recipe all_integers(std::shared_ptr<const Variant> variant) const {
    Assignments assigned = overridden_forms(variant->model, options_);
    return {std::move(variant),
            {options_.scheme, refines() ? kAllDepartures : Departures(), std::move(assigned)}};
  }

  /// The fastest forms.
  Recipe start_from(std::shared_ptr<const Variant> variant) const {
    Recipe recipe = all_integers(std::move(variant));
    if (!goes_by_costs()) return recipe;
    const Draft draft = sketch(recipe);
    return with_stored_weights(recipe,
                               layers_to_float(draft, workload_of(draft.model, *recipe.variant)),
                               "integers would not make it faster");
  }

  void take(std::string step, Recipe recipe) {
    best_ = build(std::move(recipe), judge_);
    steps_.push_back({std::move(step), true, best_.score.typical_db});
  }

  /// Keeps the recipe if it gains more than `least_gain` dB.
  void attempt(std::string step, Recipe recipe, double least_gain = 0) {
    Candidate candidate = build(std::move(recipe), judge_);
    // The task's score is what matters, but on few samples it seldom tells two candidates apart.
    const int by_task = compare_scores(options_.task.name, candidate.score.task_by_sample,
                                       best_.score.task_by_sample);
    const bool gains = candidate.score.typical_db > best_.score.typical_db + least_gain;
    const bool helps = options_.replay || by_task > 0 || (by_task == 0 && gains);
    steps_.push_back({std::move(step), helps, candidate.score.typical_db});
    if (helps) best_ = std::move(candidate);
  }

  /// The Convs that equalization adds before gates cost about a tenth of the speed, so they must
  /// halve the noise. Where it adds no node, it may even lose a little: errors of the mean, which
  /// fitting removes, hide much of its gain.
  double least_gain_of(const Variant& equalized) const {
    const Model& unscaled = variants_->unscaled()->model;
    if (count_convs(equalized.model) > count_convs(unscaled)) return 3;
    return equalized.model.graph.nodes.size() > unscaled.graph.nodes.size() ||
                   best_.recipe.fitted_to
               ? 0
               : -1;
  }

  /// Returns the equalized variant, if there is one and it lost only narrowly.
  std::shared_ptr<const Variant> choose_variant() {
    const std::optional<Replay>& replay = options_.replay;
    std::shared_ptr<const Variant> equalized =
        !replay || replay->is_equalized ? variants_->equalize() : nullptr;
    if (equalized) attempt("equalization", start_from(equalized), least_gain_of(*equalized));
    constexpr double kHopelessDb = 2;
    if (steps_.back().kept || steps_.back().sqnr_db < steps_.front().sqnr_db - kHopelessDb)
      equalized.reset();
    // Least error clips the rare large values, and in some models those carry the meaning.
    if (!options_.method && best_.recipe.variant->method != Method::minmax &&
        (!replay || replay->is_unclipped)) {
      Recipe recipe = best_.recipe;
      recipe.variant = variants_->with_method(*recipe.variant, Method::minmax);
      attempt("unclipped ranges", std::move(recipe));
    }
    return equalized;
  }

  /// A second sweep adds half to the time of a run.
  bool deserves_second_fit() const {
    return best_.recipe.fitted_to && !options_.budget.max_bytes &&
           !reaches(options_.effort == Effort::max ? kGoodEnoughDb : kPoorDb);
  }

  bool chooses_widths() const {
    return options_.scheme.chooses_widths && refines() && !options_.replay;
  }

  Ladder widening_ladder() const {
    const Variant& variant = *best_.recipe.variant;
    return ladder_to_width(best_.draft, workload_of(variant.model, variant),
                           noise_of(best_.draft, 2));
  }

  /// As few 16-bit nodes as make the model good, or nearly as good as 16 bits throughout would.
  void choose_widths() {
    constexpr double kGoodDb = 25;
    constexpr double kNearDb = 2;
    if (best_.score.typical_db >= kGoodDb) return;
    const Ladder ladder = widening_ladder();
    const auto quality = [&](const Recipe& recipe) {
      return build(recipe, judge_).score.typical_db;
    };
    Recipe widest = best_.recipe;
    widest.plan.assigned = climb(std::move(widest.plan.assigned), ladder);
    const double goal = std::min(kGoodDb, quality(widest) - kNearDb);
    if (best_.score.typical_db < goal)
      take("16-bit activations", climb_until(best_.recipe, ladder, [&](const Recipe& recipe) {
             return quality(recipe) >= goal;
           }));
  }

  /// The widths were chosen before fitting, when the weights' error may have hidden what 16 bits
  /// gain. A model that is still noisy gets them throughout, if that halves its noise. With that
  /// many codes it needs no equalization.
  void reconsider_widths() {
    if (best_.score.typical_db >= kNoisyDb || options_.budget.max_bytes) return;
    Recipe widest = all_integers(variants_->unscaled());
    Assignments wide;
    for_each_node(widest.variant->model.graph,
                  [&](const Node& node) { wide[node.name] = {Form::wide}; });
    widest.plan.assigned = climb(std::move(widest.plan.assigned), {&wide, 1});
    attempt("16-bit activations throughout, fitted", fitted(std::move(widest)), 3);
  }

  void allocate() {
    if (options_.tune) take("tuning", tune(runtime_, best_.recipe, split_.fit->load(0)));
    if (chooses_widths()) choose_widths();
    // A float layer would leave a target that quantizes everything altogether.
    if (!refines() || options_.replay || options_.scheme.coverage == Coverage::everything ||
        reaches(kGoodEnoughDb))
      return;
    spare_sensitive_layers();
  }

  /// The share of the time that removing all the noise is worth. In a noisy model, halving it is
  /// worth a tenth of the time. A better model has less noise to remove, and pays less for that.
  double worth_of_all_noise() const {
    constexpr double kMostWorth = 0.2;
    return kMostWorth * std::min(1.0, std::pow(10, (kNoisyDb - best_.score.typical_db) / 10));
  }

  void spare_sensitive_layers() {
    constexpr double kLeastNoiseRemoved = 0.1;
    const Variant& variant = *best_.recipe.variant;
    const Noise noise =
        find_hot_spots(runtime_, variant.model, best_.draft,
                       *spread_of(split_.fit, options_.effort == Effort::max ? 8 : 2));
    const Workload workload = workload_of(variant.model, variant);
    const double time = estimate_time(variant.model, best_.draft.plan, workload);
    const double price = worth_of_all_noise() * time;
    Recipe recipe =
        with_stored_weights(best_.recipe, layers_to_float(best_.draft, workload, noise, price),
                            "it causes much of the error and little of the time");
    const Draft spared = sketch(recipe);
    const NameMap<std::string> still_rounded = rounded_as(spared);
    double removed = 0;
    for (const auto& [tensor, share] : noise.activations)
      removed += still_rounded.contains(tensor) ? 0 : share;
    if (removed < kLeastNoiseRemoved) return;
    // The shares came from few samples, so the held-out ones must confirm that the time is earned.
    const double added = estimate_time(variant.model, spared.plan, workload) - time;
    const double share_to_earn = added > 0 ? std::min(added / price, removed) : 0;
    attempt("sensitive layers in float", std::move(recipe),
            -10 * std::log10(std::max(1 - share_to_earn, 0.1)));
  }

  bool has_four_bits(const Recipe& recipe) const {
    return bit_width(options_.scheme.weight_type) == 4 ||
           std::ranges::contains(std::views::values(recipe.plan.assigned), Form::blocks4,
                                 &Assignment::form);
  }

  /// Calibrated activations have had an equalization of their own.
  Recipe scaled_for_blocks(Recipe recipe) const {
    const bool may_scale = !variants_ && refines() && recipe.plan.scheme.form != Form::stored &&
                           !recipe.variant->is_equalized &&
                           (!options_.replay || options_.replay->is_equalized);
    if (may_scale) recipe.variant = scale_for_blocks(runtime_, prepared_, split_.fit, options_);
    return recipe;
  }

  Recipe fitted(Recipe recipe) const {
    if (has_four_bits(recipe)) recipe = scaled_for_blocks(std::move(recipe));
    recipe.effort =
        options_.effort == Effort::max || has_four_bits(recipe) ? kThoroughFit : kQuickFit;
    recipe.fitted_to = spread_of(split_.fit, recipe.effort.samples);
    return recipe;
  }

  void fit() {
    if (refines() && (!options_.replay || options_.replay->is_fitted))
      attempt("fitting", fitted(best_.recipe));
  }

  Noise noise_of(const Draft& draft, size_t samples) const {
    return measure_noise(runtime_, best_.recipe.variant->model, draft,
                         *spread_of(split_.fit, samples));
  }

  void meet_size_limit() {
    const Budget& budget = options_.budget;
    if (!budget.max_bytes || budget.size_of(best_.draft) <= budget.max_bytes) return;
    best_.recipe = scaled_for_blocks(std::move(best_.recipe));
    const Model& model = best_.recipe.variant->model;
    const Target& target = options_.scheme.target;
    Assignments narrow;
    for_each_node(model.graph, [&](const Node& node) {
      if (obstacle_to(target, Form::blocks4, model, node).empty() &&
          !best_.draft.plan.of(node).constants.empty())
        narrow[node.name] = {Form::blocks4};
    });
    Recipe recipe = best_.recipe;
    recipe.plan.assigned = climb(std::move(recipe.plan.assigned), {&narrow, 1});
    const Draft smallest = sketch(recipe);
    require_size(budget, budget.size_of(smallest),
                 "with 4-bit weights in every layer that has a kernel for them");
    take("4-bit layers", climb_until(best_.recipe, ladder_to_size(smallest, noise_of(smallest, 4)),
                                     [&](const Recipe& tried) {
                                       return budget.size_of(sketch(tried)) <= budget.max_bytes;
                                     }));
  }

  void meet_error_limit() {
    const Budget& budget = options_.budget;
    if (!budget.limits_error()) return;
    const Evaluator& judge = on_eval_ ? *on_eval_ : judge_;
    if (on_eval_) best_.score = judge.evaluate(emit_to_measure(runtime_, best_.draft));
    if (budget.holds(best_)) return;
    const Variant& variant = *best_.recipe.variant;
    Ladder ladder = ladder_to_accuracy(best_.draft, workload_of(variant.model, variant),
                                       noise_of(best_.draft, 8));
    if (options_.scheme.chooses_widths) ladder.insert_range(ladder.begin(), widening_ladder());
    best_ = meet_budget(best_.recipe, std::move(ladder), budget, judge);
    steps_.push_back({"budget", true, best_.score.typical_db});
  }

  const Runtime& runtime_;
  const Model& prepared_;
  const RefineOptions& options_;
  Split split_;
  Evaluator judge_;
  std::optional<Evaluator> on_eval_;
  std::optional<Variants> variants_;  // Only while activations are calibrated.
  Candidate best_;
  std::string form_reason_;
  std::vector<StepReport> steps_;
};

}  // namespace

Refined refine(const Runtime& runtime, const Model& original, const Model& prepared,
               const Samples& samples, const Samples& eval, const RefineOptions& options) {
  return Refiner(runtime, prepared, samples, options).run(original, eval);
}

}  // namespace onnxq

#include "refine/refine.h"

#include "calibrate/calibrate.h"
#include "core/text.h"
#include "plan/operators.h"
#include "prepare/prepare.h"
#include "refine/equalize.h"
#include "refine/gates.h"
#include "refine/holdout.h"
#include "refine/tune.h"

namespace onnxq {
namespace {

constexpr double kGainWorthFloat = 0.5;  // In dB.

/// Saved statistics stand in for a tensor's own. A scaled tensor has none, and only gains their
/// range.
void use_saved(Statistics& statistics, const Model& model, const Statistics& saved) {
  for (auto& [name, seen] : statistics) {
    const TensorOrigin* origin = lookup(model.origins, name);
    const bool is_scaled = origin && !origin->scale.empty();
    const TensorStatistics* wider = lookup(saved, is_scaled ? origin->source : name);
    if (wider && !is_scaled) seen = *wider;
    if (!wider || !is_scaled || wider->channels.size() != origin->scale.size() ||
        wider->channels.size() != seen.channels.size())
      continue;
    for (size_t c = 0; c < seen.channels.size(); ++c) {
      const Range range = wider->channels[c];
      seen.channels[c] = join(seen.channels[c],
                              {range.lowest / origin->scale[c], range.highest / origin->scale[c]});
      seen.range = join(seen.range, seen.channels[c]);
    }
  }
}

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
        // Agreement is a count, so a budget on it needs more samples than a choice between steps.
        split_(split_samples(samples, options.budget.is_set() ? 200 : 24)),
        judge_(runtime, prepared, split_.held_out, options.task),
        base_(rewrites() ? prepare_for_integers(prepared, options.scheme.target.is_onnx_runtime)
                         : prepared) {
    // Clipping buys precision that 16 bits do not need.
    const bool clips = rewrites() && bit_width(options.scheme.activation_type) == 8;
    const Method method = options.method.value_or(clips ? Method::mse : Method::minmax);
    best_ = build({std::make_shared<Variant>(calibrate(base_, method, *split_.fit, options_.saved)),
                   {options.scheme, rewrites()}},
                  judge_);
    steps_.push_back(
        {is_calibrated() ? "ranges" : "nearest weights", true, best_.score.typical_db});
  }

  void improve() {
    if (!is_calibrated()) {
      if (bit_width(options_.scheme.weight_type) == 4) round("weight rounding", kThoroughRounding);
      return;
    }
    const std::shared_ptr<const Variant> equalized = equalize();
    const auto try_equalized = [&](std::string step) {
      // The Convs that it adds before gates cost about a tenth of the speed, so they must halve the
      // noise.
      const bool slows = count_convs(equalized->model) > count_convs(base_);
      attempt(std::move(step), [&] { return with_variant(equalized); }, slows ? 3 : 0);
    };
    if (equalized) try_equalized("equalization");
    constexpr double kHopelessDb = 2;
    const bool may_recover = steps_.back().sqnr_db > steps_.front().sqnr_db - kHopelessDb;
    if (!options_.method && best_.recipe.variant->method != Method::minmax) try_minmax();
    round("weight rounding", kQuickRounding);
    correct_biases();
    // Before correction, errors of the mean can hide what equalization gains.
    if (equalized && may_recover && !best_.recipe.variant->is_equalized && best_.recipe.corrector)
      try_equalized("equalization, corrected");
    if (options_.effort == Effort::max) round("thorough weight rounding", kThoroughRounding);
    // A float layer would leave such a target altogether.
    if (options_.replayed_steps || options_.scheme.coverage == Coverage::everything) return;
    if (!is_good_enough() && options_.scheme.target.is_onnx_runtime) spare_stem();
    if (!is_good_enough()) spare_sensitive_layers();
  }

  void apply_float_nodes() {
    Recipe recipe = best_.recipe;
    add_float_nodes(recipe.plan, recipe.variant->model, options_);
    best_ = build(std::move(recipe), judge_);
    steps_.push_back({"overridden nodes", true, best_.score.typical_db});
  }

  void tune_for_speed(const Model& original, const Sample& sample) {
    best_ = build(tune(runtime_, best_.recipe, sample), judge_);
    keep_float_speed(original, sample);
    steps_.push_back({"tuning", true, best_.score.typical_db});
  }

  /// The rewrites for integers can slow a float layer, so the last resort is the prepared model.
  void keep_float_speed(const Model& original, const Sample& sample) {
    if (measure_speedup(runtime_, original, best_.draft, sample) >= 1) return;
    Recipe recipe{std::make_shared<Variant>(
                      calibrate(prepared_, Method::minmax, *split_.fit, options_.saved)),
                  {options_.scheme}};
    add_float_nodes(recipe.plan, prepared_, options_);
    best_ = build(without_integers(std::move(recipe)), judge_);
  }

  /// Returns whether it changed anything.
  bool meet(const Samples& eval) {
    const std::optional<Evaluator> on_eval =
        eval ? std::optional<Evaluator>(std::in_place, runtime_, prepared_, eval, options_.task)
             : std::nullopt;
    const Evaluator& judge = on_eval ? *on_eval : judge_;
    if (options_.budget.holds(eval ? build(best_.recipe, judge) : best_)) return false;
    best_ = meet_budget(best_.recipe, remedies(Search::every_layer), options_.budget, judge);
    steps_.push_back({"budget", true, best_.score.typical_db});
    return true;
  }

  Refined finish() && {
    const Variant& variant = *best_.recipe.variant;
    return {std::move(best_.draft),
            variant.is_equalized ? apply_factors(base_, ties_, factors_, Ceilings::exact)
                                 : variant.model,
            variant.method, split_.held_out == split_.fit ? nullptr : split_.held_out,
            std::move(steps_)};
  }

 private:
  bool is_calibrated() const { return options_.scheme.mode == Mode::calibrated; }
  bool rewrites() const { return is_calibrated() && options_.effort != Effort::plain; }

  Calibration ranges_by(Method method, Statistics statistics) const {
    return choose_ranges(std::move(statistics), range_rule(options_, method), runtime_.threads);
  }

  /// `known` is from more samples than these, by the unscaled model's tensors.
  Variant calibrate(const Model& model, Method method, const SampleSource& samples,
                    const Statistics& known) const {
    if (!is_calibrated()) return {model};
    Statistics statistics = Calibrator(runtime_, model, tensors_to_observe(model, options_.scheme))
                                .run(samples, method != Method::minmax);
    use_saved(statistics, model, known);
    if (rewrites() && bit_width(options_.scheme.activation_type) == 8)
      trim_ranges(statistics, model, base_);
    return {model, ranges_by(method, std::move(statistics)), method};
  }

  /// Keeps the recipe if it gains more than `least_gain` dB.
  void attempt(std::string step, const std::function<Recipe()>& make, double least_gain = 0) {
    const auto& replayed = options_.replayed_steps;
    if (replayed && !std::ranges::contains(*replayed, step)) return;
    Candidate candidate = build(make(), judge_);
    // The task's score is what matters, but on few samples it seldom tells two candidates apart.
    const int by_task = compare_scores(options_.task.name, candidate.score.task_by_sample,
                                       best_.score.task_by_sample);
    const bool gains = candidate.score.typical_db > best_.score.typical_db + least_gain;
    const bool helps = replayed || by_task > 0 || (by_task == 0 && gains);
    steps_.push_back({std::move(step), helps, candidate.score.typical_db});
    if (helps) best_ = std::move(candidate);
  }

  bool must_stay(const Node& node) const {
    const auto is_listed = [&](const std::string& name) {
      return options_.unscaled.contains(user_name(base_, name));
    };
    return options_.scheme.selection.refusal(node) || std::ranges::any_of(node.inputs, is_listed) ||
           std::ranges::any_of(node.outputs, is_listed);
  }

  /// Null if no factor promises a gain.
  std::shared_ptr<const Variant> equalize() {
    const Variant& variant = *best_.recipe.variant;
    ties_ = find_channel_ties(base_, [&](const Node& node) { return must_stay(node); });
    factors_ = choose_factors(base_, ties_, variant.calibration.statistics, runtime_.threads);
    if (std::ranges::all_of(factors_, [](float factor) { return factor == 1; })) return nullptr;
    // The ranges follow from those of the channels, so this pass is mostly for the histograms.
    constexpr size_t kSamples = 32;
    Model scaled = apply_factors(base_, ties_, factors_, Ceilings::shared);
    const Scheme& scheme = options_.scheme;
    if (!scheme.target.is_onnx_runtime && scheme.coverage != Coverage::everything)
      scaled = prepare_for_pointwise_fusion(std::move(scaled));
    Variant equalized = calibrate(scaled, variant.method, *spread_of(split_.fit, kSamples),
                                  variant.calibration.statistics);
    equalized.is_equalized = true;
    return std::make_shared<Variant>(std::move(equalized));
  }

  std::shared_ptr<const RoundedWeights> round_for(const Recipe& recipe,
                                                  const RoundingEffort& effort) const {
    return std::make_shared<RoundedWeights>(
        round_weights(runtime_, sketch(recipe), *spread_of(split_.fit, effort.samples), effort));
  }

  std::shared_ptr<const BiasCorrector> corrector_for(const Recipe& recipe) const {
    const Variant& variant = *recipe.variant;
    return std::make_shared<BiasCorrector>(runtime_, variant.model, sketch(recipe).plan,
                                           variant.calibration.statistics, *split_.fit);
  }

  /// The best recipe so far, on another float model.
  Recipe with_variant(std::shared_ptr<const Variant> variant) const {
    Recipe recipe = best_.recipe;
    recipe.variant = std::move(variant);
    if (recipe.corrector) recipe.corrector = corrector_for(recipe);
    if (recipe.rounded) recipe.rounded = round_for(recipe, kQuickRounding);
    return recipe;
  }

  /// Least error clips the rare large values, and in some models those carry the meaning.
  void try_minmax() {
    Variant variant = *best_.recipe.variant;
    variant.method = Method::minmax;
    variant.calibration = ranges_by(variant.method, std::move(variant.calibration.statistics));
    attempt("unclipped ranges",
            [&] { return with_variant(std::make_shared<Variant>(std::move(variant))); });
  }

  void round(std::string step, const RoundingEffort& effort) {
    attempt(std::move(step), [&] {
      Recipe recipe = best_.recipe;
      recipe.rounded = round_for(recipe, effort);
      return recipe;
    });
  }

  void correct_biases() {
    attempt("bias correction", [&] {
      Recipe recipe = best_.recipe;
      recipe.corrector = corrector_for(recipe);
      return recipe;
    });
  }

  Remedies remedies(Search search) const {
    const size_t samples = search == Search::hot_spots ? 2 : 8;
    const Variant& variant = *best_.recipe.variant;
    return rank_remedies(runtime_, variant.model, best_.draft, variant.calibration.statistics,
                         *spread_of(split_.fit, samples), search);
  }

  bool is_good_enough() const {
    constexpr double kGoodEnoughDb = 35;
    return worst_sqnr_db(best_.score.outputs).value_or(kGoodEnoughDb) >= kGoodEnoughDb;
  }

  void spare_stem() {
    Recipe recipe = best_.recipe;
    const auto stem = thin_stem(best_.draft, recipe.variant->calibration.statistics);
    for (const std::string& name : stem)
      recipe.plan.float_layers.try_emplace(
          name, "it is a thin first layer, which loses much and gains little");
    if (!stem.empty()) attempt("first layers in float", [&] { return recipe; }, kGainWorthFloat);
  }

  void spare_sensitive_layers() {
    // A layer takes three to four times as long in float, so this is up to a tenth of the speed.
    constexpr double kMostTime = 0.03;
    constexpr double kLeastNoise = 0.04;
    constexpr double kNoisePerTime = 5;
    Recipe recipe = best_.recipe;
    double time = 0;
    for (const Remedy& remedy : remedies(Search::hot_spots).ranked) {
      if (remedy.noise_share < std::max(kLeastNoise, kNoisePerTime * remedy.time_share) ||
          time + remedy.time_share > kMostTime)
        continue;
      time += remedy.time_share;
      for (const std::string& name : remedy.layers)
        recipe.plan.float_layers.try_emplace(name,
                                             "it causes much of the error and little of the time");
    }
    if (time > 0) attempt("sensitive layers in float", [&] { return recipe; }, kGainWorthFloat);
  }

  const Runtime& runtime_;
  const Model& prepared_;
  const RefineOptions& options_;
  Split split_;
  Evaluator judge_;
  Model base_;
  Candidate best_;
  ChannelTies ties_;
  std::vector<float> factors_;
  std::vector<StepReport> steps_;
};

}  // namespace

RangeRule range_rule(const RefineOptions& options, Method method) {
  return {method, options.percentile, 1 << bit_width(options.scheme.activation_type)};
}

void add_float_nodes(PlanOptions& plan, const Model& model, const RefineOptions& options) {
  for_each_node(model.graph, [&](const Node& node) {
    const NodeOverride* chosen = lookup(options.float_nodes, node.name);
    if (!chosen && has_weights(node)) chosen = lookup(options.float_nodes, user_name(node));
    if (chosen)
      plan.float_layers[node.name] = {"named by --overrides",
                                      *chosen == NodeOverride::float_weights};
  });
}

Refined refine(const Runtime& runtime, const Model& original, const Model& prepared,
               const Samples& samples, const Samples& eval, const RefineOptions& options) {
  Refiner refiner(runtime, prepared, samples, options);
  if (options.effort != Effort::plain) refiner.improve();
  if (!options.float_nodes.empty()) refiner.apply_float_nodes();
  if (options.tune) refiner.tune_for_speed(original, samples->load(0));
  if (options.budget.is_set() && refiner.meet(eval) && options.tune) {
    // The budget's float layers bring conversions, which may have eaten the gain.
    refiner.keep_float_speed(original, samples->load(0));
    refiner.meet(eval);
  }
  return std::move(refiner).finish();
}

}  // namespace onnxq

#include "choose/variants.h"

#include <ranges>

#include "equalize/centre_inputs.h"
#include "equalize/gates.h"
#include "plan/style.h"

namespace onnxq {
namespace {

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

/// Clipping buys precision that 16 bits do not need, and that float8 does not gain.
bool may_clip(const Study& study, Form form) {
  const DataType type = study.constraints.scheme.activation_type;
  return study.policy.refines && is_calibrated(form) && bit_width(type) == 8 &&
         type != DataType::float8;
}

Method method_for(const Study& study, Form form) {
  const std::optional<Replay>& replay = study.constraints.replay;
  const bool clips = may_clip(study, form) && !(replay && replay->is_unclipped);
  return is_calibrated(form)
             ? study.constraints.method.value_or(clips ? Method::mse : Method::minmax)
             : Method::minmax;
}

void unclip(Variant& variant, const std::string& tensor) {
  const TensorStatistics* seen = lookup(variant.calibration.statistics, tensor);
  if (!seen) return;
  variant.calibration.ranges[tensor] = seen->range;
  variant.replay.unclipped.push_back(tensor);
}

/// Widens each scaled tensor's range to hold the headroom of its quiet channels.
void keep_headroom(Variant& variant, const Statistics& seen, const Statistics& plausible) {
  for (auto& [name, own] : variant.calibration.statistics) {
    const TensorOrigin* origin = lookup(variant.model.origins, name);
    const TensorStatistics* wider = origin ? lookup(plausible, origin->source) : nullptr;
    if (!wider || wider->channels.size() != origin->scale.size()) continue;
    Range room;
    for (size_t c = 0; c < wider->channels.size(); ++c) {
      const Range range = wider->channels[c];
      if (range != seen.at(origin->source).channels[c])
        room = join(room, {range.lowest / origin->scale[c], range.highest / origin->scale[c]});
    }
    own.range = join(own.range, room);
    Range& chosen = variant.calibration.ranges.at(name);
    chosen = join(chosen, room);
  }
}

void inherit_rewrites(const Replay& from, Replay& to) {
  to.is_centred = from.is_centred;
  to.rotations = from.rotations;
  to.is_scaled_first = from.is_scaled_first;
}

GateFactors gate_factors(const Study& study) {
  const Scheme& scheme = study.constraints.scheme;
  const std::optional<Replay>& replay = study.constraints.replay;
  const Node product{.op = "Mul"};
  const bool leaves_gates_whole = scheme.coverage != Coverage::everything &&
                                  !find_kernel(scheme.target, Form::integer, product);
  return (replay ? replay->scales_after_gates : leaves_gates_whole) ? GateFactors::after
                                                                    : GateFactors::before;
}

/// `unscaled` is the model before equalization.
Variant with_ranges(const Study& study, Form form, Model model, Statistics statistics,
                    const Model& unscaled) {
  const Constraints& constraints = study.constraints;
  if (may_clip(study, form)) trim_ranges(statistics, model, unscaled);
  const RangeRule rule{method_for(study, form), constraints.percentile,
                       1 << bit_width(constraints.scheme.activation_type)};
  Variant variant{std::move(model),
                  choose_ranges(std::move(statistics), rule, study.runtime.threads), rule.method};
  variant.replay.is_unclipped = rule.method == Method::minmax;
  for (const std::string& tensor : constraints.replay.value_or(Replay()).unclipped)
    unclip(variant, tensor);
  return variant;
}

}  // namespace

bool must_stay(const Model& model, const Constraints& constraints, const Node& node) {
  const auto is_listed = [&](const std::string& name) {
    return constraints.unscaled.contains(user_name(model, name));
  };
  return constraints.scheme.selection.refusal(node) ||
         std::ranges::any_of(node.inputs, is_listed) ||
         std::ranges::any_of(node.outputs, is_listed);
}

Observed::Observed(const Study& study, Form form, const Variant& start)
    : study_(study),
      form_(form),
      start_{.sensitivities = start.sensitivities, .replay = start.replay},
      model_(is_calibrated(form) && study.policy.refines
                 ? apply_rewrites(start.model, study.constraints.scheme.target.rewrites)
                 : start.model) {
  const std::optional<OwnRules>& own = study.constraints.own_rules;
  if (!study.split.fit) return;
  calibrator_.emplace(study.runtime, own ? own->calibrated : model_,
                      own ? own->tensors : tensors_to_observe(model_, study.constraints.scheme));
}

Variant Observed::glance() const {
  return {model_,
          choose_ranges(calibrator_->glance(*spread_of(study_.split.fit, kPolicy.size_samples)), {},
                        study_.runtime.threads)};
}

Variant Observed::calibrate() const {
  Statistics statistics = study_.subject.saved;
  if (calibrator_) {
    // Ranges that are measured as the model runs need samples only for equalizing.
    const Samples samples = is_calibrated(form_)
                                ? study_.split.fit
                                : spread_of(study_.split.fit, kPolicy.histogram_samples);
    statistics = calibrator_->run(*samples, method_for(study_, form_) != Method::minmax);
    use_saved(statistics, model_, study_.subject.saved);
  }
  Variant variant = with_ranges(study_, form_, model_, std::move(statistics), model_);
  inherit_rewrites(start_.replay, variant.replay);
  if (!is_calibrated(form_)) variant.sensitivities = start_.sensitivities;
  return variant;
}

Variant with_sensitivities(const Study& study, Variant variant) {
  if (variant.sensitivities) return variant;
  const bool may_unclip =
      !study.constraints.method && !study.constraints.replay && variant.method != Method::minmax;
  NameSet tensors;
  if (std::ranges::any_of(study.constraints.forms, is_calibrated))
    tensors.insert_range(std::views::keys(variant.calibration.statistics));
  try {
    variant.sensitivities = measure_sensitivities(
        study.runtime, *study.device, variant.model, tensors, study.subject.task.name,
        *spread_of(study.split.fit, study.sensitivity_samples));
  } catch (const RuntimeFailure&) {
    // The finalists are still measured, and a model that cannot run at all fails there.
    variant.sensitivities.emplace();
  }
  const Scheme& scheme = study.constraints.scheme;
  for (const std::string& tensor : std::views::keys(variant.calibration.statistics)) {
    const Range seen = variant.calibration.statistics.at(tensor).range;
    const TensorSensitivity* sensitivity =
        may_unclip ? lookup(variant.sensitivities->tensors, tensor) : nullptr;
    const auto noise_in = [&](Range range) {
      return sensitivity->noise(encode_activation(
          tensor, range, {scheme.activation_type, scheme.symmetric_activations}, nullptr));
    };
    // Least error clips the rare large values, and in some tensors those carry the meaning.
    if (sensitivity && noise_in(seen) < kPolicy.least_clipping_gain *
                                            noise_in(variant.calibration.ranges.at(tensor)))
      unclip(variant, tensor);
  }
  return variant;
}

Equalizer::Equalizer(const Study& study, std::shared_ptr<const Variant> unscaled)
    : base(std::move(unscaled)),
      ties(find_channel_ties(
          base->model,
          [&](const Node& node) { return must_stay(base->model, study.constraints, node); },
          gate_factors(study))) {
  const std::optional<Replay>& replay = study.constraints.replay;
  const bool replays_old_file = replay && !replay->scaled;
  const double share =
      std::sqrt(kPolicy.samples_with_full_headroom / static_cast<double>(study.split.fit->size()));
  const Statistics& seen = base->calibration.statistics;
  plausible =
      replays_old_file ? seen : with_headroom(base->model, ties, seen, std::min(share, 1.0));
  proposals =
      propose_factors(base->model, ties, plausible,
                      study.constraints.scheme.avoids_saturation || replays_old_file ? 64 : 127,
                      study.runtime.threads);
  if (!replay) return;
  std::erase_if(proposals, [&](const FactorProposal& proposal) {
    if (replay->scaled)
      return !std::ranges::contains(*replay->scaled, proposal.tensors.front()->name);
    // The rule of the releases that wrote such files, whose ranges suit only their factors.
    return proposal.noise_left *
               (std::ranges::any_of(proposal.tensors, &TiedTensor::costs_time) ? 2 : 1.05) >=
           1;
  });
}

Variant Equalizer::apply(const Study& study, Form form) const {
  const std::vector<float> factors = factors_of(ties, proposals);
  const Scheme& scheme = study.constraints.scheme;
  // Without calibrated ranges, nothing would cut a channel off at a Relu6's ceiling.
  Model scaled = apply_factors(base->model, ties, factors,
                               is_calibrated(form) ? Ceilings::shared : Ceilings::exact);
  if (scheme.coverage != Coverage::everything)
    scaled = apply_rewrites(std::move(scaled), scheme.target.equalized_rewrites);
  Statistics statistics;
  if (is_calibrated(form)) {
    statistics =
        Calibrator(study.runtime, scaled, tensors_to_observe(scaled, scheme))
            .run(*spread_of(study.split.fit, std::min(study.fit_samples.value_or(SIZE_MAX) / 2 + 1,
                                                      kPolicy.histogram_samples)),
                 base->method != Method::minmax);
    use_saved(statistics, scaled, base->calibration.statistics);
  }
  Variant variant = with_ranges(study, form, std::move(scaled), std::move(statistics), base->model);
  keep_headroom(variant, base->calibration.statistics, plausible);
  inherit_rewrites(base->replay, variant.replay);
  variant.replay.is_equalized = true;
  variant.replay.scales_after_gates = gate_factors(study) == GateFactors::after;
  variant.replay.scaled.emplace();
  for (const FactorProposal& proposal : proposals)
    variant.replay.scaled->push_back(proposal.tensors.front()->name);
  variant.exact = [base = base, ties = ties, factors] {
    return apply_factors(base->model, ties, factors, Ceilings::exact);
  };
  return variant;
}

Variant centred(const Study& study, Variant variant, bool scales_rows) {
  const Model& prepared = variant.model;
  const Constraints& constraints = study.constraints;
  const bool centres =
      constraints.replay ? constraints.replay->is_centred.value_or(scales_rows) : scales_rows;
  // Centring at most doubles a range, for which float16 tensors were left room.
  if (!centres || !study.policy.refines) return variant;
  std::optional<Model> model = centre_last_inputs(
      study.runtime, prepared, *spread_of(study.split.fit, kPolicy.mean_samples),
      [&](const Node& node) {
        return obstacle_to(constraints.scheme.target, Form::blocks4, prepared, node).empty() &&
               !must_stay(prepared, constraints, node);
      });
  if (!model) return variant;
  variant.model = *std::move(model);
  variant.replay.is_centred = true;
  return variant;
}

Variant weights_variant(const Study& study, bool scales_rows) {
  return study.rotated ? *study.rotated : centred(study, {study.subject.prepared}, scales_rows);
}

Variant scaled_by_inputs(const Study& study, const Variant& variant) {
  const Model& model = variant.model;
  const ChannelTies ties = find_channel_ties(model, [&](const Node& node) {
    return node.op.starts_with("Conv") || must_stay(model, study.constraints, node);
  });
  const std::vector<float> factors = choose_block_factors(
      study.runtime, model, ties, *spread_of(study.split.fit, kPolicy.mean_samples));
  Variant scaled{.model = apply_factors(model, ties, factors, Ceilings::exact),
                 .replay = variant.replay};
  scaled.replay.is_equalized = true;
  return scaled;
}

}  // namespace onnxq

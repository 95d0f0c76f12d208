#include "search/variants.h"

#include "calibrate/calibrate.h"
#include "equalize/centre_inputs.h"
#include "equalize/equalize.h"
#include "equalize/gates.h"
#include "prepare/prepare.h"
#include "search/holdout.h"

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

bool must_stay(const Model& model, const RefineOptions& options, const Node& node) {
  const auto is_listed = [&](const std::string& name) {
    return options.unscaled.contains(user_name(model, name));
  };
  return options.scheme.selection.refusal(node) || std::ranges::any_of(node.inputs, is_listed) ||
         std::ranges::any_of(node.outputs, is_listed);
}

}  // namespace

std::shared_ptr<const Variant> scale_for_blocks(const Runtime& runtime, const Model& prepared,
                                                const Samples& samples,
                                                const RefineOptions& options) {
  constexpr size_t kSamples = 6;
  const ChannelTies ties = find_channel_ties(prepared, [&](const Node& node) {
    return node.op.starts_with("Conv") || must_stay(prepared, options, node);
  });
  const std::vector<float> factors =
      choose_block_factors(runtime, prepared, ties, *spread_of(samples, kSamples));
  return std::make_shared<Variant>(Variant{
      .model = apply_factors(prepared, ties, factors, Ceilings::exact), .is_equalized = true});
}

std::optional<Model> centre_for_blocks(const Runtime& runtime, const Model& prepared,
                                       const Samples& samples, const RefineOptions& options) {
  const Scheme& scheme = options.scheme;
  // The tensors that may be float16 were chosen by ranges which this would change.
  if (!has_blocks(scheme.form) || scheme.layout.half_tensors) return std::nullopt;
  constexpr size_t kSamples = 12;
  return centre_last_inputs(
      runtime, prepared, *spread_of(split_for(options, samples).fit, kSamples),
      [&](const Node& node) {
        return obstacle_to(scheme.target, scheme.form, prepared, node).empty() &&
               !must_stay(prepared, options, node);
      });
}

Variants::Variants(const Runtime& runtime, const Model& prepared, Samples samples,
                   const RefineOptions& options)
    : runtime_(runtime),
      samples_(std::move(samples)),
      options_(options),
      base_(options.effort == Effort::plain
                ? prepared
                : prepare_for_integers(prepared, options.scheme.target.convolves_channel_maps)),
      unscaled_(std::make_shared<Variant>(
          calibrate(base_, options.method.value_or(may_clip() ? Method::mse : Method::minmax),
                    *samples_, options.saved))) {}

/// Clipping buys precision that 16 bits do not need, and that float8 does not gain.
bool Variants::may_clip() const {
  return options_.effort != Effort::plain && bit_width(options_.scheme.activation_type) == 8 &&
         options_.scheme.activation_type != DataType::float8;
}

/// `known` is from more samples than these, by the unscaled model's tensors.
Variant Variants::calibrate(const Model& model, Method method, const SampleSource& samples,
                            const Statistics& known) const {
  Statistics statistics = Calibrator(runtime_, model, tensors_to_observe(model, options_.scheme))
                              .run(samples, method != Method::minmax);
  use_saved(statistics, model, known);
  if (may_clip()) trim_ranges(statistics, model, base_);
  return {model,
          choose_ranges(std::move(statistics), range_rule(options_, method), runtime_.threads),
          method};
}

std::shared_ptr<const Variant> Variants::equalize() {
  const Statistics& statistics = unscaled_->calibration.statistics;
  ties_ =
      find_channel_ties(base_, [&](const Node& node) { return must_stay(base_, options_, node); });
  factors_ = choose_factors(base_, ties_, statistics, runtime_.threads);
  if (std::ranges::all_of(factors_, [](float factor) { return factor == 1; })) return nullptr;
  Model scaled = apply_factors(base_, ties_, factors_, Ceilings::shared);
  const Scheme& scheme = options_.scheme;
  if (!scheme.target.convolves_channel_maps && scheme.coverage != Coverage::everything)
    scaled = prepare_for_pointwise_fusion(std::move(scaled));
  // The ranges follow from those of the channels, so this pass is only for the histograms.
  constexpr size_t kSamples = 16;
  Variant equalized =
      calibrate(scaled, unscaled_->method, *spread_of(samples_, kSamples), statistics);
  equalized.is_equalized = true;
  return std::make_shared<Variant>(std::move(equalized));
}

std::shared_ptr<const Variant> Variants::with_method(const Variant& variant, Method method) const {
  return std::make_shared<Variant>(
      variant.model,
      choose_ranges(variant.calibration.statistics, range_rule(options_, method), runtime_.threads),
      method, variant.is_equalized);
}

Model Variants::exact_model(const Variant& variant) const {
  return variant.is_equalized ? apply_factors(base_, ties_, factors_, Ceilings::exact)
                              : variant.model;
}

}  // namespace onnxq

// Every number that decides which model onnxq makes, each with its reason. What a runtime can do,
// and at what cost, is in target/ instead.
#pragma once

#include <array>
#include <cstddef>

#include "onnxq/quantize.h"

namespace onnxq {

struct FitEffort {
  size_t samples = 0;
  /// Inputs make up for each other only within blocks of at most this many. That bounds memory and
  /// time, and a wider block needs more rows to estimate it.
  size_t widest_block = 0;
  size_t rows = 0;  ///< At most, for each layer over all samples.
};

/// The defaults are those of `--effort standard`.
struct Policy {
  // What the effort sets.

  /// Without this the model keeps ONNX Runtime's layout, every layer gets the same form, and
  /// weights are rounded to the nearest code. Only a budget or `--tune` then makes onnxq choose.
  bool refines = true;
  /// Each one takes a sweep, which is most of a run. A budget may need more.
  size_t finalists = 3;
  FitEffort fit{32, 288, 8192};
  /// For 4-bit weights, whose error is so large that the wider blocks always pay.
  FitEffort thorough_fit{128, 1152, 65536};
  /// A pass takes as many samples as the float model runs on in this many seconds, by the target's
  /// costs. A sample that takes long has many positions, so it says more by itself.
  double sensitivity_seconds = 0.15;
  double fit_seconds = 0.5;
  /// Fitting runs two models on each sample, so with this share it takes as long as calibrating.
  double least_fit_share = 0.5;

  // What a model is worth: loss = time * size ^ `size_exponent` * (1 + `price_of_error` * error),
  // where time and size are shares of the float model's, and the error is the root of the noise.
  // The share of decisions that change goes with that root.

  /// At 20 dB, 3 dB are then worth 7% of the time, and at 40 dB under 1%.
  double price_of_error = 3;
  /// A file that is a tenth larger is as bad as a model that is 7% slower.
  double size_exponent = 0.75;
  /// The same for the allocator, which adds: the slope of the loss for 8-bit weights.
  double price_of_size = 2.5;
  /// The noise that a task's score stands for at its mark for far off: 10 dB.
  double noise_when_far_off = 0.1;
  /// A KL divergence counts as this much noise, since one changed token changes all that follow.
  double noise_of_divergence = 2;
  /// A decoder is costed for a turn of a chat: a prompt, and a reply as long.
  double prompt_tokens = 256;
  double reply_tokens = 256;
  /// Rounded activations make a model depend on its inputs' ranges and on the runtime's kernels, so
  /// they must make it this much faster.
  double least_speedup = 1.1;
  /// A further finalist must promise to lower the loss by this factor.
  double least_promise = 1.03;
  /// After a miss, the next finalist aims at this share of the noise that would just do, and at its
  /// square after another.
  double aim = 0.9;
  /// A task's score that is far off does not say how much less noise would do: aim at 6 dB less.
  double aim_when_far_off = 0.25;
  /// A default that is predicted to miss a budget by this factor in noise is not built first.
  double sure_miss = 2.5;
  /// A count of changed cases, which few samples tell roughly, moves the aim by this factor at
  /// most.
  double most_room_by_count = 8;
  /// No point of the frontier is sought between two whose noises are within this factor, or whose
  /// costs are within this share of the float model's time.
  double alike_noise = 1.1;
  double alike_cost = 0.003;
  /// The share of a weight's rounding noise that fitting typically leaves.
  double left_by_fitting = 0.5;
  /// A few samples show little of what a narrowed range cuts off, and those errors all have one
  /// sign, so they add up. Clipping must therefore divide a tensor's noise by this.
  double least_clipping_gain = 2;
  /// The noise of one 8-bit rounding where nothing could be measured: 40 dB.
  double unmeasured_noise = 1e-4;
  /// Below this many nanoseconds, calling a model takes about as long as running it, and the costs
  /// of its kernels cannot tell forms apart.
  double least_estimated_time = 50'000;
  /// `--tune` tries the mixes for machines whose integers are this many times as slow as the costs
  /// say, and takes a later one only for a gain that is clear of timing noise.
  std::array<double, 5> tuned_slowness{0.6, 1.0, 1.4, 2.0, 3.0};
  double clear_timing_gain = 1.02;

  // Samples.

  /// One in this many is held out. It is odd, so that samples that alternate between two kinds give
  /// both kinds to both sets.
  size_t holdout_period = 5;
  size_t most_held_out = 16;
  /// Agreement is a count, so a budget on it needs more samples than a comparison of noise.
  size_t most_held_out_for_budgets = 200;
  size_t fewest_to_split = 4;
  size_t fewest_sensitivity_samples = 2;
  size_t most_sensitivity_samples = 16;
  size_t fewest_fit_samples = 8;
  /// For sizes, of which a merged decoder has two kinds.
  size_t size_samples = 2;
  /// For the histograms of an equalized model, whose ranges follow from those of the channels.
  size_t histogram_samples = 16;
  /// For means over all positions, which settle quickly.
  size_t mean_samples = 6;
  size_t float16_samples = 32;

  // Equalization.

  /// From sharing the difficulty evenly with the weights, to giving every channel the whole range.
  std::array<double, 4> equalizing_strengths{0.5, 0.7, 0.85, 1.0};
  /// No channel is taken to be quieter than this share of the widest.
  double least_channel_share = 0.02;
  /// A channel that was quiet on the samples may be as loud as its weights allow on others. With
  /// this many samples or fewer it gets all the room for that, and with n more, the root of this /
  /// n.
  double samples_with_full_headroom = 8;
  /// The ratio of range to weights that a loud channel has: this quantile of all channels' ratios.
  double loud_quantile = 0.5;
  /// Factors leave a channel less headroom, so they must lower the loss by this factor.
  double least_equalizing_gain = 1.02;
  /// For 4-bit blocks: a quiet input keeps the precision of one with this share of the mean.
  double least_input_share = 0.1;

  // Fitting.

  size_t rows_per_input = 32;  ///< Of a Conv, whose neighbouring windows say much the same.
  size_t fewest_rows = 1024;
  /// With fewer rows for each input, a refit would learn the samples by heart.
  double rows_to_refit = 8;
  /// Added to each input's variance, as a share of it, besides inputs / rows for chance.
  double damping = 0.01;
  /// Added too, as a share of the median input's variance, so that a faint one is no sink for
  /// error.
  double damping_of_faint = 0.02;
  /// What all that comes to for a language model's few thousand rows.
  double usual_damping = 0.25;
  /// A larger change in an output's gain is no mere shrinkage, and making up for it adds noise.
  double most_gain_change = 0.1;

  // Weights and tables.

  /// With fewer codes than this to a scale, the scales are a large part of the file.
  size_t fewest_per_scale = 16;
  /// Short rows share a scale, unless that multiplies the average row's noise by this: two bits.
  double most_noise_from_sharing = 16;
  /// A table with fewer values, which no layer reads, holds anchors, class weights or the like.
  size_t smallest_embedding = 4096;

  // Layers that are planned without their sensitivity, as at `--effort plain`.

  /// A layer whose input's channels span fewer codes than this is ruined in integers.
  double fewest_codes = 8;
  /// A spectrogram is a few linear layers deep: pre-emphasis, Fourier transform and filterbank.
  int front_end_depth = 3;
  /// An operand this many times as wide as the signal leaves that four codes.
  float swamping_ratio = 64;
  /// Ranges this far apart leave the narrower one sixteen codes.
  float uneven_ratio = 16;
  /// An error of half a step in a logit is that share of error in a probability: 6% at this width.
  float widest_logits = 32;
};

/// For the numbers that no effort changes.
constexpr Policy kPolicy;

constexpr Policy policy_for(Effort effort) {
  if (effort == Effort::plain) return {.refines = false};
  if (effort == Effort::standard) return {};
  return {.finalists = 6,
          .fit = kPolicy.thorough_fit,
          .sensitivity_seconds = 3,
          .least_fit_share = 1,
          .least_promise = 1.005};
}

}  // namespace onnxq

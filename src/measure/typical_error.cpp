#include "measure/typical_error.h"

#include <cmath>

namespace onnxq {
namespace {

constexpr float kNegligible = 1e-5F;

/// Probabilities far below this decide nothing, so they all come out near 0. But where a sample
/// gives only a few, all of them certain, how certain is all that there is to go by.
float floor_of(const Tensor& probabilities) {
  constexpr size_t kFew = 16;
  return probabilities.size() <= kFew ? 1e-20F : kNegligible;
}

Tensor map_probabilities(const Tensor& tensor, const auto& function) {
  const Tensor probabilities = convert(tensor, DataType::float32);
  const float floor = floor_of(probabilities);
  std::vector<float> results;
  results.reserve(probabilities.size());
  for (const float p : probabilities.values<float>()) results.push_back(function(p, floor));
  return make_tensor(probabilities.shape, std::move(results));
}

}  // namespace

Tensor logits_of(const Tensor& probabilities) {
  return map_probabilities(probabilities, [](float p, float floor) {
    return std::log((1 + p / floor) / (1 - p + kNegligible));
  });
}

Tensor logit_slopes(const Tensor& probabilities) {
  return map_probabilities(probabilities, [](float p, float floor) {
    return 1 / (p + floor) + 1 / (1 - p + kNegligible);
  });
}

double typical_sqnr_db(const std::vector<Criterion>& judged, const Sample& sample,
                       std::vector<Tensor> reference, std::vector<Tensor> candidate,
                       SampleTally tally) {
  // A match to the last bit says no more than a close one, and would swamp the mean.
  constexpr double kPerfect = 90;
  const auto worst_of = [&](const std::vector<OutputError>& errors) {
    return std::min(worst_sqnr_db(errors).value_or(kPerfect), kPerfect);
  };
  const bool has_waveform = std::ranges::any_of(judged, &Criterion::is_waveform);
  const double as_given =
      has_waveform ? kPerfect : worst_of(summarize(judged, std::span(&tally, 1)));
  bool has_changed = false;
  for (size_t i = 0; i < judged.size(); ++i) {
    const bool is_waveform = judged[i].is_waveform && can_be_waveform(reference[i]) &&
                             reference[i].shape == candidate[i].shape;
    if (!(is_waveform || judged[i].holds_probabilities) || !is_floating(reference[i].type) ||
        !is_floating(candidate[i].type))
      continue;
    for (Tensor* tensor : {&reference[i], &candidate[i]})
      *tensor = is_waveform ? spectral_magnitudes(convert(*tensor, DataType::float32))
                            : logits_of(*tensor);
    has_changed = true;
  }
  if (has_changed) tally = compare_outputs(judged, sample, reference, candidate);
  const std::vector<OutputError> errors = summarize(judged, std::span(&tally, 1));
  double worst = std::min(as_given, worst_of(errors));
  for (const OutputError& error : errors) {
    // Integer outputs count as if each wrong element were noise as strong as the signal.
    if (error.exact_agreement)
      worst = std::min(worst, -10 * std::log10(1 + 1e-9 - *error.exact_agreement));
  }
  return worst;
}

}  // namespace onnxq

#include "measure/typical_error.h"

#include <cmath>

namespace onnxq {
namespace {

Tensor logits_of(const Tensor& tensor) {
  const Tensor probabilities = convert(tensor, DataType::float32);
  // Probabilities far below this decide nothing, so they all come out near 0. But where a sample
  // gives only a few, all of them certain, how certain is all that there is to go by.
  constexpr float kNegligible = 1e-5F;
  constexpr size_t kFew = 16;
  const float floor = probabilities.size() <= kFew ? 1e-20F : kNegligible;
  std::vector<float> logits;
  logits.reserve(probabilities.size());
  for (const float p : probabilities.values<float>())
    logits.push_back(std::log((1 + p / floor) / (1 - p + kNegligible)));
  return make_tensor(probabilities.shape, std::move(logits));
}

}  // namespace

double typical_sqnr_db(const std::vector<Criterion>& judged, const Sample& sample,
                       std::vector<Tensor> reference, std::vector<Tensor> candidate,
                       SampleTally tally) {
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
  // A match to the last bit says no more than a close one, and would swamp the mean.
  constexpr double kPerfect = 90;
  const std::vector<OutputError> errors = summarize(judged, std::span(&tally, 1));
  double worst = std::min(worst_sqnr_db(errors).value_or(kPerfect), kPerfect);
  for (const OutputError& error : errors) {
    // Integer outputs count as if each wrong element were noise as strong as the signal.
    if (error.exact_agreement)
      worst = std::min(worst, -10 * std::log10(1 + 1e-9 - *error.exact_agreement));
  }
  return worst;
}

}  // namespace onnxq

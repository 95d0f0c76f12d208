#include "refine/judge.h"

#include <cmath>
#include <numeric>

#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

std::vector<Tensor> with_logits(const std::vector<Criterion>& judged, std::vector<Tensor> outputs) {
  for (size_t i = 0; i < judged.size(); ++i) {
    if (!judged[i].holds_probabilities) continue;
    const Tensor probabilities = convert(outputs[i], DataType::float32);
    // Probabilities far below this decide nothing, so they all come out near 0. But where a sample
    // gives only a few, all of them certain, how certain is all that there is to go by.
    constexpr float kNegligible = 1e-5F;
    constexpr size_t kFew = 16;
    const float floor = probabilities.size() <= kFew ? 1e-20F : kNegligible;
    std::vector<float> logits;
    logits.reserve(probabilities.size());
    for (const float p : probabilities.values<float>())
      logits.push_back(std::log((1 + p / floor) / (1 - p + kNegligible)));
    outputs[i] = make_tensor(probabilities.shape, std::move(logits));
  }
  return outputs;
}

double worst_db(const std::vector<Criterion>& judged, const SampleTally& tally) {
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

}  // namespace

Judge::Judge(const Runtime& runtime, const Model& prepared, Samples samples)
    : runtime_(runtime), samples_(std::move(samples)) {
  Criteria criteria = choose_criteria(prepared);
  judged_ = std::move(criteria.judged);
  reference_.emplace(runtime, criteria.reference);
  constexpr size_t kMostBytes = 256'000'000;
  size_t bytes = 0;
  for_each_sample(runtime, *samples_, "running the float model",
                  [&](size_t, const Sample& sample) -> Commit {
                    return [&, outputs = reference_->run(sample)] {
                      for (const Tensor& output : outputs) bytes += output.bytes().size();
                      if (bytes > kMostBytes) return;
                      std::vector<Tensor>& copies = remembered_.emplace_back();
                      for (const Tensor& output : outputs)
                        copies.push_back(copy_tensor(output.type, output.shape, output.bytes()));
                    };
                  });
  if (remembered_.size() == samples_->size()) reference_.reset();
}

Score Judge::score(const Draft& draft) const {
  const Session session(runtime_, with_judged_outputs(emit_to_measure(runtime_, draft), judged_));
  std::vector<SampleTally> tallies(samples_->size());
  std::vector<double> by_sample(tallies.size());
  for_each_sample(runtime_, *samples_, "", [&](size_t i, const Sample& sample) {
    const std::vector<Tensor> wanted =
        i < remembered_.size() ? remembered_[i] : reference_->run(sample);
    const std::vector<Tensor> got = session.run(sample);
    tallies[i] = compare_outputs(judged_, sample, wanted, got);
    by_sample[i] = worst_db(judged_, compare_outputs(judged_, sample, with_logits(judged_, wanted),
                                                     with_logits(judged_, got)));
    return Commit{};
  });
  return {std::accumulate(by_sample.begin(), by_sample.end(), 0.0) /
              static_cast<double>(by_sample.size()),
          summarize(judged_, tallies)};
}

}  // namespace onnxq

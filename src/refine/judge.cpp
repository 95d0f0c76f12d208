#include "refine/judge.h"

#include <cmath>

#include "runtime/sample_loop.h"

namespace onnxq {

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

Score Judge::score(const Model& quantized) const {
  const Session session(runtime_, with_judged_outputs(quantized, judged_));
  std::vector<SampleTally> tallies(samples_->size());
  parallel_for(tallies.size(), runtime_.threads, [&](size_t i) {
    const Sample sample = samples_->load(i);
    tallies[i] = compare_outputs(judged_, sample,
                                 i < remembered_.size() ? remembered_[i] : reference_->run(sample),
                                 session.run(sample));
  });
  Score score{.outputs = summarize(judged_, tallies)};
  for (const SampleTally& tally : tallies) {
    const std::vector<OutputError> errors = summarize(judged_, std::span(&tally, 1));
    // A saturated Softmax can match to the last bit, which says nothing more than a close match.
    constexpr double kPerfect = 90;
    double worst = std::min(worst_sqnr_db(errors).value_or(kPerfect), kPerfect);
    for (const OutputError& error : errors) {
      // Integer outputs count as if each wrong element were noise as strong as the signal.
      if (error.exact_agreement)
        worst = std::min(worst, -10 * std::log10(1.0001 - *error.exact_agreement));
    }
    score.typical_db += worst / static_cast<double>(tallies.size());
  }
  return score;
}

}  // namespace onnxq

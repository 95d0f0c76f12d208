#include "calibrate/holdout.h"

#include "calibrate/shards.h"
#include "core/parallel.h"
#include "policy/policy.h"

namespace onnxq {
namespace {

class Subset : public SampleSource {
 public:
  Subset(Samples all, std::vector<size_t> indices)
      : all_(std::move(all)), indices_(std::move(indices)) {}
  size_t size() const override { return indices_.size(); }
  Sample load(size_t index) const override { return all_->load(indices_[index]); }
  std::string describe(size_t index) const override { return all_->describe(indices_[index]); }

 private:
  Samples all_;
  std::vector<size_t> indices_;
};

}  // namespace

Split split_samples(const Runtime& runtime, const Samples& samples, size_t most) {
  NameSet seen;
  std::vector<size_t> distinct;
  const auto report = [&](size_t done) {
    if (runtime.monitor.progress) runtime.monitor.progress("reading", done, samples->size());
  };
  const auto fingerprint = [&](size_t index) -> Commit {
    return [&, index, print = sample_fingerprint(samples->load(index))] {
      if (seen.insert(print).second) distinct.push_back(index);
    };
  };
  parallel_ordered(samples->size(), runtime.threads, fingerprint, report);
  const size_t count = distinct.size();
  if (count < kPolicy.fewest_to_split) {
    const Samples all = std::make_shared<Subset>(samples, std::move(distinct));
    return {all, all};
  }
  const size_t period = std::max(kPolicy.holdout_period, (count + most - 1) / most | 1);
  std::vector<size_t> fit;
  std::vector<size_t> held_out;
  for (size_t i = 0; i < count; ++i)
    (i % period == period / 2 ? held_out : fit).push_back(distinct[i]);
  return {std::make_shared<Subset>(samples, std::move(fit)),
          std::make_shared<Subset>(samples, std::move(held_out))};
}

Samples spread_of(const Samples& samples, size_t count) {
  std::vector<size_t> indices(std::min(count, samples->size()));
  for (size_t i = 0; i < indices.size(); ++i) indices[i] = i * samples->size() / indices.size();
  return std::make_shared<Subset>(samples, std::move(indices));
}

}  // namespace onnxq

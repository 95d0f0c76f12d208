#include "calibrate/holdout.h"

#include "calibrate/shards.h"
#include "core/parallel.h"
#include "data/step_names.h"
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

using Indices = std::vector<size_t>;

/// A sample that stands alone is a stream by itself.
std::vector<Indices> group_by_stream(const SampleSource& samples, const Indices& indices) {
  std::vector<Indices> streams;
  NameMap<size_t> places;
  for (const size_t index : indices) {
    const std::string name = stream_of_sample(samples.describe(index));
    const size_t place =
        name.empty() ? streams.size() : places.try_emplace(name, streams.size()).first->second;
    if (place == streams.size()) streams.emplace_back();
    streams[place].push_back(index);
  }
  return streams;
}

/// Every `period`-th stream, as far as half of the `count` samples are left; else the shortest.
std::vector<bool> choose_streams(const std::vector<Indices>& streams, size_t period, size_t count) {
  std::vector<bool> is_chosen(streams.size());
  size_t taken = 0;
  for (size_t i = period / 2; i < streams.size(); i += period) {
    is_chosen[i] = 2 * (taken + streams[i].size()) <= count;
    if (is_chosen[i]) taken += streams[i].size();
  }
  const auto length = [](const Indices& stream) { return stream.size(); };
  if (taken == 0) is_chosen[std::ranges::min_element(streams, {}, length) - streams.begin()] = true;
  return is_chosen;
}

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
  const std::vector<Indices> streams = group_by_stream(*samples, distinct);
  if (count < kPolicy.fewest_to_split || streams.size() == 1) {
    const Samples all = std::make_shared<Subset>(samples, std::move(distinct));
    return {all, all};
  }
  const size_t period = std::max(kPolicy.holdout_period, (count + most - 1) / most | 1);
  std::vector<size_t> fit;
  std::vector<size_t> held_out;
  const std::vector<bool> is_held_out = choose_streams(streams, period, count);
  for (size_t i = 0; i < streams.size(); ++i)
    (is_held_out[i] ? held_out : fit).append_range(streams[i]);
  return {std::make_shared<Subset>(samples, std::move(fit)),
          spread_of(std::make_shared<Subset>(samples, std::move(held_out)), most)};
}

Samples spread_of(const Samples& samples, size_t count) {
  std::vector<size_t> indices(std::min(count, samples->size()));
  for (size_t i = 0; i < indices.size(); ++i) indices[i] = i * samples->size() / indices.size();
  return std::make_shared<Subset>(samples, std::move(indices));
}

}  // namespace onnxq

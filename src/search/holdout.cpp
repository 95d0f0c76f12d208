#include "search/holdout.h"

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

Split split_samples(const Samples& samples, size_t most) {
  const size_t count = samples->size();
  if (count < 4) return {samples, samples};
  // An odd period, so that samples that alternate between two kinds give both kinds to both sets.
  const size_t period = std::max<size_t>(5, (count + most - 1) / most | 1);
  std::vector<size_t> fit;
  std::vector<size_t> held_out;
  for (size_t i = 0; i < count; ++i) (i % period == period / 2 ? held_out : fit).push_back(i);
  return {std::make_shared<Subset>(samples, std::move(fit)),
          std::make_shared<Subset>(samples, std::move(held_out))};
}

Samples spread_of(const Samples& samples, size_t count) {
  std::vector<size_t> indices(std::min(count, samples->size()));
  for (size_t i = 0; i < indices.size(); ++i) indices[i] = i * samples->size() / indices.size();
  return std::make_shared<Subset>(samples, std::move(indices));
}

}  // namespace onnxq

#include "analyze/sensitivity.h"

#include <cmath>
#include <ranges>

#include "analyze/switchboard.h"
#include "measure/output_error.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

constexpr size_t kGroupSize = 16;

/// One run of the model.
struct Trial {
  size_t sample = 0;
  std::vector<size_t> active;
};

/// Trials in batches that share a sample, and so the undisturbed run to compare with.
struct Batches : SampleSource {
  Batches(const SampleSource& source, std::span<const Trial> trials, int threads)
      : samples(source) {
    constexpr size_t kMostTrials = 16;
    // Few trials are still spread over all threads, and the first batch, which runs alone, is
    // short.
    const size_t most = std::min((trials.size() + threads - 1) / threads, kMostTrials);
    std::vector<size_t> order(std::from_range, std::views::iota(size_t{0}, trials.size()));
    std::ranges::stable_sort(order, {}, [&](size_t trial) { return trials[trial].sample; });
    for (const size_t trial : order) {
      if (members.empty() || members.back().size() == (members.size() == 1 ? 1 : most) ||
          sample_of.back() != trials[trial].sample) {
        members.emplace_back();
        sample_of.push_back(trials[trial].sample);
      }
      members.back().push_back(trial);
    }
  }

  size_t size() const override { return members.size(); }
  Sample load(size_t index) const override { return samples.load(sample_of[index]); }
  std::string describe(size_t index) const override { return samples.describe(sample_of[index]); }

  const SampleSource& samples;
  std::vector<std::vector<size_t>> members;
  std::vector<size_t> sample_of;
};

class Experiment {
 public:
  Experiment(const Runtime& runtime, const Model& model, std::span<const Disturbance> disturbances,
             const SampleSource& samples)
      : runtime_(runtime),
        samples_(samples),
        criteria_(choose_criteria(model)),
        board_(runtime, with_judged_outputs(model, criteria_), disturbances),
        undisturbed_(samples.size()) {
    if (!criteria_.are_plain_outputs) reference_.emplace(runtime, criteria_.reference);
  }

  bool has_effect(size_t disturbance) const { return board_.has_effect(disturbance); }

  std::vector<SampleTally> run(std::span<const Trial> trials) {
    std::vector<SampleTally> tallies(trials.size());
    const Batches batches(samples_, trials, runtime_.threads);
    for_each_sample(runtime_, batches, "sensitivity", [&](size_t batch, const Sample& sample) {
      const std::vector<Tensor> reference =
          reference_ ? reference_->run(sample) : board_.run(sample, {});
      const Sample fed = with_choices(sample, criteria_, reference);
      const auto compare = [&](std::span<const Tensor> outputs) {
        return compare_outputs(criteria_.judged, sample, reference, outputs);
      };
      for (const size_t trial : batches.members[batch])
        tallies[trial] = compare(board_.run(fed, trials[trial].active));
      return Commit([this, index = batches.sample_of[batch], tally = compare(reference)] {
        undisturbed_[index] = tally;
      });
    });
    return tallies;
  }

  /// For each set of disturbances, its tally on each sample.
  std::vector<std::vector<SampleTally>> run_on_all(const std::vector<std::vector<size_t>>& sets) {
    std::vector<Trial> trials;
    for (const std::vector<size_t>& set : sets) {
      for (size_t sample = 0; sample < samples_.size(); ++sample) trials.push_back({sample, set});
    }
    const std::vector<SampleTally> tallies = run(trials);
    std::vector<std::vector<SampleTally>> by_set(sets.size());
    for (size_t i = 0; i < tallies.size(); ++i) by_set[i / samples_.size()].push_back(tallies[i]);
    return by_set;
  }

  /// In an integer output, the share of changed elements stands for the noise.
  double noise(std::span<const SampleTally> tallies) const {
    double worst = 0;
    for (const OutputError& output : summarize(criteria_.judged, tallies)) {
      if (output.sqnr_db) worst = std::max(worst, std::pow(10, -*output.sqnr_db / 10));
      if (output.exact_agreement) worst = std::max(worst, 1 - *output.exact_agreement);
    }
    return worst;
  }

  /// One sample's noise over the signal of all, which a faint sample cannot inflate.
  double noise_from(size_t sample, SampleTally tally) {
    std::swap(undisturbed_[sample], tally);
    const double result = noise(undisturbed_);
    std::swap(undisturbed_[sample], tally);
    return result;
  }

 private:
  const Runtime& runtime_;
  const SampleSource& samples_;
  Criteria criteria_;
  Switchboard board_;
  std::optional<Session> reference_;  // If it gives more than the board does.
  std::vector<SampleTally> undisturbed_;
};

/// Runs groups on every sample, then each member alone on the sample that its group hurt most. The
/// group's ratio of all noise to that sample's carries the member's figure over to all samples.
void estimate(Experiment& experiment, const std::vector<size_t>& disturbances,
              std::vector<double>& noises) {
  std::vector<std::vector<size_t>> groups((disturbances.size() + kGroupSize - 1) / kGroupSize);
  for (size_t i = 0; i < disturbances.size(); ++i)
    groups[i / kGroupSize].push_back(disturbances[i]);
  const std::vector<std::vector<SampleTally>> by_group = experiment.run_on_all(groups);
  std::vector<Trial> trials;
  std::vector<double> ratios;
  for (size_t g = 0; g < groups.size(); ++g) {
    std::vector<double> by_sample(by_group[g].size());
    for (size_t s = 0; s < by_sample.size(); ++s)
      by_sample[s] = experiment.noise_from(s, by_group[g][s]);
    const auto worst = std::ranges::max_element(by_sample);
    const double ratio = *worst > 0 ? experiment.noise(by_group[g]) / *worst : 1;
    for (const size_t member : groups[g]) {
      trials.push_back({static_cast<size_t>(worst - by_sample.begin()), {member}});
      ratios.push_back(ratio);
    }
  }
  const std::vector<SampleTally> tallies = experiment.run(trials);
  for (size_t i = 0; i < trials.size(); ++i)
    noises[disturbances[i]] = ratios[i] * experiment.noise_from(trials[i].sample, tallies[i]);
}

}  // namespace

std::vector<double> measure_sensitivity(const Runtime& runtime, const Model& model,
                                        std::span<const Disturbance> disturbances,
                                        const SampleSource& samples) {
  std::vector<double> noises(disturbances.size());
  if (disturbances.empty() || samples.size() == 0) return noises;
  Experiment experiment(runtime, model, disturbances, samples);
  std::vector<size_t> chosen;
  for (size_t d = 0; d < disturbances.size(); ++d) {
    if (experiment.has_effect(d)) chosen.push_back(d);
  }
  if (chosen.size() > kGroupSize && samples.size() > 1) {
    estimate(experiment, chosen, noises);
    std::ranges::stable_sort(chosen, std::greater(), [&](size_t d) { return noises[d]; });
    constexpr size_t kFewestConfirmed = 5;
    chosen.resize(std::max(kFewestConfirmed, chosen.size() / 10));
  }
  std::vector<std::vector<size_t>> alone;
  alone.reserve(chosen.size());
  for (const size_t d : chosen) alone.push_back({d});
  const std::vector<std::vector<SampleTally>> tallies = experiment.run_on_all(alone);
  for (size_t i = 0; i < chosen.size(); ++i) noises[chosen[i]] = experiment.noise(tallies[i]);
  return noises;
}

}  // namespace onnxq

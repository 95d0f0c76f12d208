#include "calibrate/calibrate.h"

#include <mutex>

#include "core/text.h"
#include "graph/channels.h"
#include "numerics/range.h"
#include "runtime/sample_loop.h"

namespace onnxq {
namespace {

Model with_probes(Model model, const std::vector<std::string>& tensors) {
  std::vector<Probe> probes;
  probes.reserve(tensors.size());
  for (const std::string& name : tensors) probes.push_back({name});
  add_probes(model, probes);
  return model;
}

bool has_invalid_input(const Sample& sample) {
  return std::ranges::any_of(sample, [](const NamedTensor& input) {
    return input.tensor.type == DataType::float32 && measure_ranges(input.tensor).has_extremes &&
           measure(input.tensor, -1, false).invalid_values > 0;
  });
}

}  // namespace

Calibrator::Calibrator(const Runtime& runtime, const Model& model, std::vector<std::string> tensors)
    : runtime_(runtime),
      tensors_(std::move(tensors)),
      session_(runtime, with_probes(model, tensors_)) {
  const NameSet channels_first = channels_first_tensors(model);
  for (const std::string& name : tensors_)
    channel_axes_.push_back(channels_first.contains(name) ? 1 : -1);
}

Statistics Calibrator::run(const SampleSource& samples, bool with_histograms) const {
  // Merging is exact, so workers can share one total per tensor in any order.
  std::vector<TensorStatistics> totals(tensors_.size());
  std::vector<std::mutex> locks(tensors_.size());
  const Observer observe = [&](size_t probe, std::span<const Tensor> seen) {
    if (seen[0].type != DataType::float32) return;
    const TensorStatistics part = measure(seen[0], channel_axes_[probe], with_histograms);
    const std::scoped_lock lock(locks[probe]);
    totals[probe] += part;
  };
  std::vector<size_t> invalid;
  for_each_sample(runtime_, samples, "calibrating",
                  [&](size_t index, const Sample& sample) -> Commit {
                    session_.run(sample, observe);
                    if (!has_invalid_input(sample)) return {};
                    return [&invalid, index] { invalid.push_back(index); };
                  });
  if (!invalid.empty() && runtime_.monitor.warning) {
    runtime_.monitor.warning(
        fmt::format("NaN or infinite values in {}, first in {}, were left out of the ranges; check "
                    "how the samples were made",
                    count_of(invalid.size(), "sample"), quote(samples.describe(invalid.front()))));
  }
  Statistics statistics;
  for (size_t i = 0; i < totals.size(); ++i) {
    if (totals[i].runs > 0) statistics.emplace(tensors_[i], std::move(totals[i]));
  }
  return statistics;
}

Statistics Calibrator::glance(const SampleSource& samples) const {
  Calibrator quiet = *this;
  quiet.runtime_.monitor = {};
  return quiet.run(samples, /*with_histograms=*/false);
}

std::map<std::string, Range> Calibrator::mean_ranges(const SampleSource& samples) const {
  struct Sums {
    double lowest = 0;
    double highest = 0;
    double samples = 0;
    bool is_masked = false;
  };
  std::map<size_t, Sums> totals;
  for_each_sample(runtime_, samples, "calibrating", [&](size_t, const Sample& sample) -> Commit {
    std::map<size_t, TensorStatistics> own;  // A tensor in a loop is seen many times.
    session_.run(sample, [&](size_t probe, std::span<const Tensor> seen) {
      if (seen[0].type == DataType::float32) own[probe] += measure(seen[0], -1, false);
    });
    return [&totals, own = std::move(own)] {
      for (const auto& [probe, seen] : own) {
        Sums& sums = totals[probe];
        sums.lowest += seen.range.lowest;
        sums.highest += seen.range.highest;
        sums.samples += 1;
        sums.is_masked |= seen.is_masked();
      }
    };
  });
  std::map<std::string, Range> means;
  for (const auto& [probe, sums] : totals) {
    if (sums.is_masked) continue;
    means[tensors_[probe]] = {static_cast<float>(sums.lowest / sums.samples),
                              static_cast<float>(sums.highest / sums.samples)};
  }
  return means;
}

}  // namespace onnxq

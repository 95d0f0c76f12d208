// Sums over samples of what probes see.
#pragma once

#include "runtime/sample_loop.h"
#include "runtime/session.h"

namespace onnxq {

/// One total for each probe, starting from `zeros`. `Sums::add` takes a tensor's values, and `+=`
/// joins the samples' sums in their order, so the result is the same for any number of threads.
template <class Sums>
std::vector<Sums> sum_at_probes(const Runtime& runtime, Model model, std::span<const Probe> probes,
                                const SampleSource& samples, const std::vector<Sums>& zeros) {
  add_probes(model, probes);
  const Session session(runtime, model);
  std::vector<Sums> totals = zeros;
  for_each_sample(runtime, samples, "calibrating", [&](size_t, const Sample& sample) -> Commit {
    std::vector<Sums> own = zeros;
    session.run(sample, [&](size_t probe, std::span<const Tensor> seen) {
      own[probe].add(seen[0].values<float>());
    });
    return [&totals, own = std::move(own)] {
      for (size_t i = 0; i < own.size(); ++i) totals[i] += own[i];
    };
  });
  return totals;
}

}  // namespace onnxq

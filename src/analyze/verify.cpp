#include "analyze/verify.h"

#include <array>

#include "analyze/fused_kernels.h"
#include "analyze/output_error.h"
#include "runtime/sample_loop.h"
#include "runtime/timing.h"

namespace onnxq {

Verification verify(const Runtime& runtime, const Model& original, const Model& prepared,
                    const Model& quantized, const SampleSource& samples,
                    const SampleSource& own_state) {
  Verification result{.runtime_version = runtime.version, .samples = samples.size()};
  result.simulated = runtime.integers != Integers::native;
  if (runtime.provider.empty() && runtime.integers != Integers::simulated)
    result.kernels = count_kernels(quantized, optimized_graph(runtime, quantized));
  const std::array as_deployed{Session(runtime, original), Session(runtime, quantized)};

  // The user's own model is the reference where it can be, which checks the rewrites too.
  const Criteria criteria = choose_criteria(prepared);
  const Session reference =
      criteria.are_plain_outputs ? as_deployed[0] : Session(runtime, criteria.reference);
  const Session candidate = criteria.are_plain_outputs
                                ? as_deployed[1]
                                : Session(runtime, with_judged_outputs(quantized, criteria.judged));
  std::vector<SampleTally> tallies(samples.size());
  for_each_sample(runtime, samples, "verifying", [&](size_t index, const Sample& sample) {
    const Sample fed = &own_state == &samples ? sample : own_state.load(index);
    tallies[index] =
        compare_outputs(criteria.judged, sample, reference.run(sample), candidate.run(fed));
    return Commit{};
  });
  result.outputs =
      summarize(criteria.judged, tallies, [&](size_t index) { return samples.describe(index); });

  if (result.simulated) return result;
  const std::vector<double> times = time_sessions(runtime, as_deployed, samples.load(0));
  result.speed = {times[0], times[1], times[0] / times[1]};
  return result;
}

}  // namespace onnxq

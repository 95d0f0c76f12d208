#include "search/tune.h"

#include <array>

#include "emit/emit.h"
#include "runtime/timing.h"
#include "search/allocate.h"

namespace onnxq {
namespace {

Session load(const Runtime& runtime, const Draft& draft) {
  return {runtime, emit(draft.model, draft.plan)};
}

}  // namespace

double measure_speedup(const Runtime& runtime, const Model& baseline, const Draft& draft,
                       const Sample& sample) {
  const std::vector<double> times = time_sessions(
      runtime, std::array{Session(runtime, baseline), load(runtime, draft)}, sample, 1);
  return times[0] / times[1];
}

Recipe tune(const Runtime& runtime, const Recipe& start, const Sample& sample) {
  constexpr double kClearGain = 1.02;
  const Draft draft = sketch(start);
  Recipe best = start;
  Session best_session = load(runtime, draft);
  std::vector<std::string> tried;
  for (const double slowness : {0.6, 1.0, 1.4, 2.0, 3.0}) {
    const Costs costs = with_slower_integers(avx2_costs(), slowness);
    std::vector<std::string> layers = layers_to_float(
        draft, estimate_workload(draft.model, start.variant->calibration.statistics, costs));
    if (layers == tried) continue;
    tried = std::move(layers);
    Recipe candidate =
        with_stored_weights(start, tried, "it is faster in float on this machine (--tune)");
    const Session session = load(runtime, sketch(candidate));
    const std::vector<double> times =
        time_sessions(runtime, std::array{best_session, session}, sample);
    if (times[0] < kClearGain * times[1]) continue;
    best = std::move(candidate);
    best_session = session;
  }
  return best;
}

}  // namespace onnxq

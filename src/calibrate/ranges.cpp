#include "calibrate/ranges.h"

#include "core/parallel.h"
#include "numerics/range_selection.h"

namespace onnxq {
namespace {

Range choose_range(const TensorStatistics& seen, const RangeRule& rule) {
  if (seen.range.width() == 0) return seen.range;
  switch (rule.method) {
    case Method::percentile: return percentile_range(seen.histogram, seen.range, rule.percentile);
    case Method::entropy: return least_divergence_range(seen.histogram, seen.range, rule.levels);
    case Method::mse: return least_error_range(seen.histogram, seen.range, rule.levels);
    case Method::minmax: break;
  }
  return seen.range;
}

}  // namespace

Calibration choose_ranges(Statistics statistics, const RangeRule& rule, int threads) {
  Calibration calibration{std::move(statistics)};
  std::vector<std::pair<const TensorStatistics*, Range*>> jobs;
  jobs.reserve(calibration.statistics.size());
  for (const auto& [name, seen] : calibration.statistics)
    jobs.emplace_back(&seen, &calibration.ranges[name]);
  parallel_for(jobs.size(), threads,
               [&](size_t i) { *jobs[i].second = choose_range(*jobs[i].first, rule); });
  return calibration;
}

}  // namespace onnxq

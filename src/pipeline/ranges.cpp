#include "onnxq/ranges.h"

#include <cmath>
#include <list>

#include "bundle/model_folder.h"
#include "calibrate/every_tensor.h"
#include "calibrate/tensorrt.h"
#include "core/text.h"
#include "feed/model_samples.h"
#include "graph/io.h"
#include "measure/blame.h"
#include "request/method_options.h"
#include "runtime/job.h"

namespace onnxq {

RangeTable tensor_ranges(const std::filesystem::path& model, RangeOptions options,
                         const Monitor& monitor) {
  const std::filesystem::path model_file = resolve_model(model, options.samples);
  require_samples(options.calibration);
  check_percentile(options.percentile);
  const Job job(options.runtime, monitor);
  const RangeRule rule{
      choose_method(job, options.method, options.percentile).value_or(Method::minmax),
      options.percentile};
  if (options.average && rule.method != Method::minmax)
    fail_usage("only minmax ranges can be averaged; drop `average` or the method");
  return checking_blame(job.runtime, {model_file}, [&] {
    const Model original = load_model(model_file);
    const Samples samples =
        open_model_samples(options.calibration, options.samples, original, job.runtime);
    RangeTable table;
    for (const auto& [name, range] :
         options.average ? mean_ranges_of_every_tensor(job.runtime, original, *samples)
                         : ranges_of_every_tensor(job.runtime, original, *samples, rule,
                                                  MaskedTensors::left_out))
      table[name] = {range.lowest, range.highest};
    return table;
  });
}

void write_tensorrt_tables(const RangeTable& ranges, const std::filesystem::path& folder) {
  std::map<std::string, Range> checked;
  for (const auto& [name, ends] : ranges) {
    const auto [lowest, highest] = ends;
    if (!std::isfinite(lowest) || !std::isfinite(highest) || lowest > highest) {
      fail("the tensor {} has the range [{}, {}]; it must be finite, with the lowest value first",
           quote(name), lowest, highest);
    }
    checked[name] = join({}, {lowest, highest});
  }
  std::list<PendingFile> files;
  std::vector<PendingFile*> together;
  for (const auto& [name, content] : tensorrt_tables(checked))
    together.emplace_back(&files.emplace_back(folder / name))->write(content);
  commit_together(together);
}

}  // namespace onnxq

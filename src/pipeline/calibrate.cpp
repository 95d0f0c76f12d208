#include "onnxq/calibrate.h"

#include <list>
#include <ranges>

#include "bundle/file_claims.h"
#include "bundle/model_folder.h"
#include "calibrate/calibrate.h"
#include "calibrate/every_tensor.h"
#include "calibrate/shards.h"
#include "calibrate/tensorrt.h"
#include "core/text.h"
#include "feed/model_samples.h"
#include "graph/io.h"
#include "graph/provenance.h"
#include "measure/blame.h"
#include "plan/plan.h"
#include "prepare/prepare.h"
#include "request/method_options.h"
#include "request/scheme.h"
#include "request/unrunnable.h"
#include "runtime/job.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

CalibrateReport run_calibration(const Job& job, FileClaims& claims, const fs::path& model_file,
                                const fs::path& output, const CalibrateOptions& options) {
  const Runtime& runtime = job.runtime;
  const RangeRule rule{
      choose_method(job, options.method, options.percentile).value_or(Method::minmax),
      options.percentile};
  if (options.tensorrt.empty() && (options.method || rule.method != Method::minmax))
    job.note(
        "--method and --percentile only shape the --tensorrt tables; statistics serve every "
        "method");
  Model original = claims.load("the model", model_file);
  forget_provenance(original);
  widen_bfloat16_layers(job, original);
  const Samples samples =
      open_model_samples(options.calibration, options.samples, original, runtime);
  std::list<PendingFile> files;
  files.emplace_back(output);

  const Scheme scheme = default_scheme(options.target, options.all_operators);
  const Model prepared = with_needed_rewrites(scheme, prepare(original, runtime));
  const std::vector<std::string> observed = tensors_to_observe(prepared, scheme);
  Statistics statistics =
      Calibrator(runtime, prepared, observed).run(*samples, /*with_histograms=*/true);
  CalibrateReport report{output, options.tensorrt, samples->size(), statistics.size()};
  files.back().write(
      format_statistics({model_fingerprint(model_file, original), samples->size(),
                         key_by_provenance(std::move(statistics), prepared, observed)}));

  if (!options.tensorrt.empty()) {
    const auto ranges =
        ranges_of_every_tensor(runtime, original, *samples, rule, MaskedTensors::kept);
    report.table_tensors = ranges.size();
    for (const auto& [name, content] : tensorrt_tables(ranges)) {
      claims.write("a --tensorrt table", options.tensorrt / name);
      files.emplace_back(options.tensorrt / name).write(content);
    }
  }
  commit_together(
      {std::from_range, std::views::transform(files, [](auto& file) { return &file; })});
  return report;
}

}  // namespace

CalibrateReport calibrate(const fs::path& model, const fs::path& output, CalibrateOptions options,
                          const Monitor& monitor) {
  const fs::path model_file = resolve_model(model, options.samples);
  require_samples(options.calibration);
  check_percentile(options.percentile);
  FileClaims claims;
  claims.write("--output", output);
  claims.add_options(options);
  const Job job(options.runtime, monitor);
  return checking_blame(job.runtime, {model_file},
                        [&] { return run_calibration(job, claims, model_file, output, options); });
}

}  // namespace onnxq

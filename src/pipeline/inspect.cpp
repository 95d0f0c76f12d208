#include "onnxq/inspect.h"

#include "analyze/inspection.h"
#include "analyze/target_rules.h"
#include "bundle/file_claims.h"
#include "bundle/model_folder.h"
#include "core/text.h"
#include "data/images.h"
#include "feed/model_samples.h"
#include "graph/io.h"
#include "graph/schema.h"
#include "onnxq/error.h"
#include "runtime/job.h"
#include "runtime/session.h"

namespace onnxq {

InspectReport inspect(const std::filesystem::path& model, const InspectOptions& options,
                      const Monitor& monitor) {
  InspectOptions resolved = options;
  const std::filesystem::path file = resolve_model(model, resolved.samples);
  // Only one is timed, and text and a decoder's samples are all made at the start.
  if (!asks_for_images(resolved.samples.images) && resolved.samples.max_samples != 0U)
    resolved.samples.max_samples = 1;
  FileClaims claims;
  claims.add_options(resolved);
  const Job job(options.runtime, monitor);
  Model loaded = claims.load("the model", file);
  infer_types(loaded);
  // Advice on the number of samples is beside the point when one is timed.
  Runtime quiet = job.runtime;
  quiet.monitor = {};
  const Samples samples = open_model_samples(options.calibration, resolved.samples, loaded, quiet);
  const std::optional<Sample> sample = samples ? samples->load(0) : zero_sample(loaded);
  std::optional<PendingFile> json_file;
  if (!options.json_report.empty()) json_file.emplace(options.json_report);

  InspectReport report;
  try {
    report = inspect_model(job.runtime, loaded, sample);
  } catch (const Error& error) {
    // The rules may say why, and a model for another runtime need not load in this one.
    if (!options.target) throw;
    job.warn(error.what());
    report = describe_model(loaded);
  }
  if (!sample)
    job.warn("nothing was timed, as the input sizes are not fixed; give samples with -c DATA");
  report.model = file;
  report.target = options.target;
  if (options.target) report.violations = check_target(loaded, target_named(*options.target));
  if (const Runtime device = deployed(job.runtime); !device.provider.empty()) {
    const std::optional<Placement> placement = Session(device, loaded).placement(loaded);
    if (placement && !placement->cpu_nodes.empty())
      job.warn(fmt::format("{} leaves these nodes to the CPU: {}", placement->provider,
                           quote_list(placement->cpu_nodes, 20)));
  }
  report.warnings = job.warnings;
  if (json_file) json_file->write(to_json(report));
  if (json_file) json_file->commit();
  return report;
}

}  // namespace onnxq

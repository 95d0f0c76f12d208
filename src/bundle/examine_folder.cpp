// `debug` and `inspect` on a folder of models.
#include "onnxq/folders.h"

#include <algorithm>

#include "bundle/each_model.h"
#include "bundle/file_claims.h"
#include "bundle/model_folder.h"
#include "data/folder.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// For the commands that write nothing but their report.
template <class Options, class Work>
auto examine_each(const std::vector<fs::path>& folders, const ModelNames& names,
                  const Options& options, const Monitor& monitor, const Work& work) {
  refuse_options_of_one_model(options, quote_path(folders[0]) + " holds several");
  FileClaims claims;
  claims.add_options(options);
  for (const fs::path& folder : folders) {
    for (const fs::path& name : names) claims.load("a model", folder / name);
  }
  std::optional<PendingFile> json;
  auto reports = run_on_each(names, options, monitor, json, work);
  if (json) json->commit();
  return reports;
}

}  // namespace

std::vector<DebugReport> debug_models(const fs::path& float_models, const fs::path& qdq_models,
                                      const DebugOptions& options, const Monitor& monitor) {
  if (!is_folder(float_models) || !is_folder(qdq_models) || list_models(float_models).size() == 1)
    return {debug(float_models, qdq_models, options, monitor)};
  const ModelNames originals = list_models(float_models);
  const ModelNames names = list_models(qdq_models);
  for (const fs::path& name : names) {
    if (std::ranges::contains(originals, name)) continue;
    fail("{} has no model of its name in {}; give --float-model the folder that was quantized",
         quote_path(qdq_models / name), quote_path(float_models));
  }
  const auto compare = [&](const fs::path& name, const DebugOptions& own, const Monitor& listener) {
    return debug(float_models / name, qdq_models / name, own, listener);
  };
  if (names.size() == 1) return {compare(names[0], options, monitor)};
  return examine_each({float_models, qdq_models}, names, options, monitor, compare);
}

std::vector<InspectReport> inspect_models(const fs::path& models, const InspectOptions& options,
                                          const Monitor& monitor) {
  if (!is_folder(models) || list_models(models).size() == 1)
    return {inspect(models, options, monitor)};
  return examine_each(
      {models}, list_models(models), options, monitor,
      [&](const fs::path& name, const InspectOptions& own, const Monitor& listener) {
        return inspect(models / name, own, listener);
      });
}

}  // namespace onnxq

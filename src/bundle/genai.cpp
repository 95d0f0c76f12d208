// A folder that onnxruntime-genai loads.
#include "bundle/each_model.h"
#include "bundle/genai_model.h"
#include "bundle/loaders.h"
#include "bundle/output_folder.h"
#include "bundle/quantize_files.h"
#include "bundle/quote_files.h"
#include "bundle/replacing.h"
#include "data/python_process.h"
#include "data/settings.h"
#include "data/text_file.h"

namespace onnxq {
namespace fs = std::filesystem;

std::vector<QuantizeReport> bundle_for_genai(const ModelSet& models, const fs::path& output,
                                             const QuantizeOptions& options,
                                             const Monitor& monitor) {
  if (models.names.size() > 1) {
    fail_usage("--bundle genai takes one decoder, and {} holds {}; give one of those files",
               quote_path(models.folder), quote_files(models.names));
  }
  const Product product{models.folder / models.names[0], models.names[0]};
  // The builder's own settings name the same inputs, and may hold more than onnxq would write.
  const fs::path given = find_beside(product.source, kGenaiConfig);
  const TargetName target = options.scheme.target;
  const bool is_for_gpu = target == TargetName::cuda || target == TargetName::webgpu;
  const auto on_target = [&](const std::string& config) {
    return is_for_gpu ? on_genai_provider(config, choice_name(target)) : config;
  };
  const bool has_config = !given.empty() && !is_for_gpu;
  const std::string adapted = given.empty() || has_config ? "" : on_target(read_text(given));
  FileClaims claims;
  claims.add_options(options);
  require_genai_decoder(claims.load("the model", product.source));
  if (!has_config) claims.write("the settings in --output", output / kGenaiConfig);
  if (std::error_code ignored; !has_config && fs::exists(output / kGenaiConfig, ignored) &&
                               !fs::exists(output / product.name, ignored)) {
    fail("{} belongs to another model; remove it, or give -o another folder",
         quote_path(output / kGenaiConfig));
  }
  OutputFolder folder(models.folder, {product}, output, options, claims, monitor,
                      has_config ? ModelNames() : ModelNames{kGenaiConfig});
  std::optional<PendingFile> json;
  const fs::path staged = folder.stage(product.name);
  std::vector<QuantizeReport> reports =
      run_on_each(models.names, options, monitor, json,
                  [&](const fs::path& name, const QuantizeOptions& own, const Monitor& listener) {
                    return quantize_staged(product.source, output / name, staged, own, listener);
                  });
  if (!has_config)
    write_whole(folder.stage(kGenaiConfig),
                given.empty()
                    ? on_target(genai_config(load_model(staged), product.name, product.source))
                    : adapted);
  folder.commit(json);
  return reports;
}

}  // namespace onnxq

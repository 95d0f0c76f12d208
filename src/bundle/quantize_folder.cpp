// `quantize` on a folder of models.
#include <algorithm>

#include "analyze/model_form.h"
#include "bundle/companions.h"
#include "bundle/each_model.h"
#include "bundle/file_claims.h"
#include "bundle/model_folder.h"
#include "bundle/quantize_files.h"
#include "bundle/replacing.h"
#include "core/pending_folder.h"
#include "data/folder.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// A folder from the Hub often holds others' quantized copies beside the float models.
ModelNames list_float_models(const fs::path& folder, FileClaims& claims, const Monitor& monitor) {
  ModelNames all = list_models(folder);
  if (all.size() == 1) {
    claims.read("the model", folder / all[0]);
    return all;
  }
  ModelNames floating;
  std::vector<std::string> others;
  for (const fs::path& name : all) {
    if (form_of(claims.load("the model", folder / name)) == ModelForm::floating) {
      floating.push_back(name);
    } else {
      others.push_back(name.string());
    }
  }
  if (floating.empty())
    fail("the models in {} are all quantized already; give the float ones", quote_path(folder));
  if (!others.empty()) warn(monitor, "left out what is quantized already: " + quote_list(others));
  return floating;
}

bool is_given_as_samples(const fs::path& file, const QuantizeOptions& options) {
  return std::ranges::any_of(std::array{&options.calibration, &options.eval}, [&](auto* input) {
    const auto* path = std::get_if<fs::path>(input);
    return path && real_path(*path) == real_path(file);
  });
}

std::vector<Companion> choose_companions(const fs::path& folder, const fs::path& output,
                                         const QuantizeOptions& options) {
  std::vector<Companion> companions = list_companions(folder);
  std::erase_if(companions, [&](const Companion& file) {
    // From `repo/onnx` into `repo`, the settings are in their place already.
    return is_given_as_samples(file.source, options) ||
           real_path(file.source) == real_path(output / file.name);
  });
  return companions;
}

/// The output's own model card or licence stays. With other settings, the models would not work.
void spare_other_files(const fs::path& folder, const fs::path& output, const ModelNames& names,
                       std::vector<Companion>& companions, const Monitor& monitor) {
  for (const fs::path& name : names) require_replaceable_model(output / name, folder / name);
  for (const auto& [source, name] : companions) {
    if (!is_for_people(name)) require_replaceable_copy(output / name, source);
  }
  std::erase_if(companions, [&](const Companion& file) {
    if (!holds_other_bytes(output / file.name, file.source)) return false;
    warn(monitor, fmt::format("{} stays as it is, so {} is not copied",
                              quote_path(output / file.name), quote_path(file.source)));
    return true;
  });
}

std::vector<QuantizeReport> quantize_folder(const fs::path& folder, const fs::path& output,
                                            const QuantizeOptions& options,
                                            const Monitor& monitor) {
  FileClaims claims;
  claims.add_options(options);
  const ModelNames names = list_float_models(folder, claims, monitor);
  if (is_model_name(output)) {
    if (names.size() > 1) {
      fail_usage("{} holds {}, so the output must be a folder; give its path with -o",
                 quote_path(folder), count_of(names.size(), "model"));
    }
    claims.write("--output", output);
    return {quantize(folder / names[0], output, options, monitor)};
  }
  if (names.size() > 1) refuse_options_of_one_model(options, folder);
  if (names.size() > 1 && options.metric)
    fail_usage("`metric` scores one model, and {} holds several; give one", quote_path(folder));

  std::vector<Companion> companions = choose_companions(folder, output, options);
  for (const Companion& file : companions) claims.read("the model's settings", file.source);
  for (const fs::path& name : names) {
    claims.write("--output", output / name);
    claims.write("the external data of --output", (output / name).native() + ".data");
  }
  for (const Companion& file : companions)
    claims.write("the settings in --output", output / file.name);
  spare_other_files(folder, output, names, companions, monitor);

  const PendingFolder pending(output);
  for (const fs::path& name : names) pending.stage(name);
  for (const Companion& file : companions) pending.stage(file.name);
  std::optional<PendingFile> json;
  std::vector<QuantizeReport> reports = run_on_each(
      names, options, monitor, json,
      [&](const fs::path& name, const QuantizeOptions& own, const Monitor& listener) {
        return quantize_staged(folder / name, output / name, pending.stage(name), own, listener);
      });
  spare_other_files(folder, output, names, companions, monitor);  // Hours may have passed.
  for (const Companion& file : companions) {
    PendingFile copy(pending.stage(file.name));
    copy.write(map_file(file.source).bytes);
    copy.commit();
  }
  describe_companions(folder, companions, monitor);
  const auto uninterrupted = defer_interrupts();
  pending.commit();
  if (json) json->commit();
  return reports;
}

}  // namespace

QuantizeReport quantize(const fs::path& model, const fs::path& output,
                        const QuantizeOptions& options, const Monitor& monitor) {
  if (!is_folder(model) || is_paddle_folder(model))
    return quantize_staged(model, output, {}, options, monitor);
  SampleOptions unused;
  resolve_model(model, unused);  // Throws if there are several, which one report cannot cover.
  return quantize_folder(model, output, options, monitor)[0];
}

std::vector<QuantizeReport> quantize_models(const fs::path& models, const fs::path& output,
                                            const QuantizeOptions& options,
                                            const Monitor& monitor) {
  if (!is_folder(models) || is_paddle_folder(models))
    return {quantize(models, output, options, monitor)};
  return quantize_folder(models, output, options, monitor);
}

}  // namespace onnxq

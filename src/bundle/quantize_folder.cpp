// `quantize` on a folder of models.
#include "analyze/model_form.h"
#include "bundle/each_model.h"
#include "bundle/hub.h"
#include "bundle/loaders.h"
#include "bundle/output_folder.h"
#include "bundle/quantize_files.h"
#include "capture/quantize_recording.h"
#include "data/folder.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// A folder from the Hub often holds others' quantized copies beside the float models.
ModelNames list_float_models(const ModelSet& models, FileClaims& claims, const Monitor& monitor) {
  const auto& [folder, all] = models;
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

std::vector<QuantizeReport> quantize_folder(const ModelSet& models, const fs::path& output,
                                            const QuantizeOptions& options,
                                            const Monitor& monitor) {
  const fs::path& folder = models.folder;
  FileClaims claims;
  claims.add_options(options);
  const ModelNames names = list_float_models(models, claims, monitor);
  if (is_model_name(output)) {
    if (names.size() > 1) {
      fail_usage("{} holds {}, so the output must be a folder; give its path with -o",
                 quote_path(folder), count_of(names.size(), "model"));
    }
    claims.write("--output", output);
    return {quantize(folder / names[0], output, options, monitor)};
  }
  std::vector<Product> products;
  for (const fs::path& name : names) products.push_back({folder / name, name});
  return quantize_into_folder(folder, products, output, options, claims, monitor);
}

ModelSet find_models(const fs::path& models, const QuantizeOptions& options,
                     const Monitor& monitor) {
  if (is_hub_id(models))
    return fetch_from_hub(models.string(), options.samples.text.python, monitor);
  if (!is_folder(models))
    return {models.has_parent_path() ? models.parent_path() : ".", {models.filename()}};
  ModelSet all{models, list_models(models)};
  if (options.bundle) all.names = principal_models(all.names);
  if (all.names.empty()) {
    fail("the models in {} are all named as quantized or optimized copies; give the float ones",
         quote_path(models));
  }
  return all;
}

}  // namespace

QuantizeReport quantize(const fs::path& model, const fs::path& output,
                        const QuantizeOptions& options, const Monitor& monitor) {
  if (options.bundle) {
    fail_usage("the bundle for {} is a folder, which may hold several models; call quantize_models",
               choice_name(*options.bundle));
  }
  if (!is_folder(model) || is_paddle_folder(model))
    return quantize_staged(model, output, {}, options, monitor);
  SampleOptions unused;
  resolve_model(model, unused);  // Throws if there are several, which one report cannot cover.
  return quantize_folder({model, list_models(model)}, output, options, monitor)[0];
}

std::vector<QuantizeReport> quantize_models(const fs::path& models, const fs::path& output,
                                            const QuantizeOptions& options,
                                            const Monitor& monitor) {
  if (is_recording(models)) return quantize_recording(models, output, options, monitor);
  if (!options.bundle && !is_hub_id(models) && (!is_folder(models) || is_paddle_folder(models)))
    return {quantize(models, output, options, monitor)};
  if (options.bundle && is_model_name(output)) {
    fail_usage(
        "--bundle {} names the files itself, so the output must be a folder; give its path "
        "with -o",
        choice_name(*options.bundle));
  }
  const ModelSet found = find_models(models, options, monitor);
  if (options.bundle == Bundle::genai) return bundle_for_genai(found, output, options, monitor);
  if (options.bundle == Bundle::transformers_js)
    return bundle_for_transformers_js(found, output, options, monitor);
  if (options.bundle == Bundle::sherpa_onnx)
    return bundle_for_sherpa(found, output, options, monitor);
  if (!options.bundle && looks_like_sherpa(found))
    note(monitor,
         "for sherpa-onnx's file names, and a form that its runtimes load, give --bundle "
         "sherpa-onnx");
  return quantize_folder(found, output, options, monitor);
}

}  // namespace onnxq

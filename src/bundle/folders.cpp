#include "onnxq/folders.h"

#include <algorithm>

#include "analyze/model_form.h"
#include "bundle/file_claims.h"
#include "bundle/model_folder.h"
#include "bundle/quantize_files.h"
#include "core/flags_of.h"
#include "core/pending_folder.h"
#include "core/text.h"
#include "data/folder.h"
#include "data/reader.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

using ModelNames = std::vector<fs::path>;

template <class Options>
void refuse_options_of_one_model(Options options, const fs::path& folder) {
  declare_options(options, [&]<class T>(const T& value, const Option& option) {
    const std::vector<std::string> texts = flag_values(value);
    if (texts.empty() || texts[0].empty()) return;
    if ((option.is_output && option.name != "json-report") ||
        is_one_of(option.name, {"overrides", "stats"})) {
      fail_usage("--{} is for one model, and {} holds several; drop it, or give one of their files",
                 option.name, quote_path(folder));
    }
    if (std::error_code ignored; std::is_same_v<T, SampleInput> && fs::is_fifo(texts[0], ignored)) {
      fail_usage("--{} is a pipe, and each model in {} must read it; save the samples to a file",
                 option.name, quote_path(folder));
    }
  });
}

/// Of several models, says which one each message is about.
template <class Work>
auto run_on(const fs::path& name, const ModelNames& names, const Monitor& monitor,
            const Work& work) {
  if (names.size() == 1) return work(monitor);
  const auto named = [&](std::string_view text) {
    return fmt::format("{}: {}", printable(name.string()), text);
  };
  Monitor own = monitor;
  own.note = [&](std::string_view text) { note(monitor, named(text)); };
  own.warning = [&](std::string_view text) { warn(monitor, named(text)); };
  if (monitor.progress) {
    own.progress = [&](std::string_view stage, size_t done, size_t total) {
      monitor.progress(named(stage), done, total);
    };
  }
  try {
    return work(own);
  } catch (const UsageError& error) {
    throw UsageError(named(error.what()));
  } catch (const BudgetError& error) {
    throw BudgetError(named(error.what()));
  } catch (const Error& error) {
    throw Error(named(error.what()));
  }
}

/// Calls `work(name, options, monitor)` for each model. `json` gets their one report.
template <class Options, class Work>
auto run_on_each(const ModelNames& names, Options options, const Monitor& monitor,
                 std::optional<PendingFile>& json, const Work& work) {
  if (!options.json_report.empty()) json.emplace(std::exchange(options.json_report, {}));
  std::vector<decltype(work(names[0], options, monitor))> reports;
  for (const fs::path& name : names) {
    reports.push_back(
        run_on(name, names, monitor, [&](const Monitor& own) { return work(name, options, own); }));
  }
  if (json) json->write(to_json(reports));
  if (json) json->finish();
  return reports;
}

/// For the commands that write nothing but their report.
template <class Options, class Work>
auto examine_each(const std::vector<fs::path>& folders, const ModelNames& names,
                  const Options& options, const Monitor& monitor, const Work& work) {
  refuse_options_of_one_model(options, folders[0]);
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

  std::vector<fs::path> companions = list_companions(folder);
  // A report that an earlier run left among the settings is not one of them.
  std::erase_if(companions, [&](const fs::path& name) {
    return is_given_as_samples(folder / name, options) ||
           (!options.json_report.empty() &&
            real_path(options.json_report) == real_path(folder / name));
  });
  for (const fs::path& name : companions) claims.read("the model's settings", folder / name);
  for (const fs::path& name : names) {
    claims.write("--output", output / name);
    claims.write("the external data of --output", (output / name).native() + ".data");
  }
  for (const fs::path& name : companions) claims.write("the settings in --output", output / name);

  const PendingFolder pending(output);
  for (const fs::path& name : names) pending.stage(name);
  for (const fs::path& name : companions) {
    PendingFile copy(pending.stage(name));
    copy.write(map_file(folder / name).bytes);
    copy.commit();
  }
  std::optional<PendingFile> json;
  std::vector<QuantizeReport> reports = run_on_each(
      names, options, monitor, json,
      [&](const fs::path& name, const QuantizeOptions& own, const Monitor& listener) {
        return quantize_staged(folder / name, output / name, pending.stage(name), own, listener);
      });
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

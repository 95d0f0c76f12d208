// Running one command on each model of a folder, with one report for them all.
#pragma once

#include <utility>

#include "core/containers.h"
#include "core/files.h"
#include "core/flags_of.h"
#include "data/reader.h"
#include "onnxq/folders.h"

namespace onnxq {

using ModelNames = std::vector<std::filesystem::path>;

/// `several` says why there is more than one model.
template <class Options>
void refuse_options_of_one_model(Options options, const std::string& several) {
  declare_options(options, [&]<class T>(const T& value, const Option& option) {
    const std::vector<std::string> texts = flag_values(value);
    if (texts.empty() || texts[0].empty()) return;
    if ((option.is_output && option.name != "json-report") ||
        is_one_of(option.name, {"overrides", "stats"})) {
      fail_usage("--{} is for one model, and {}; drop it, or work on one file at a time",
                 option.name, several);
    }
    if (std::error_code ignored;
        std::is_same_v<T, SampleInput> && std::filesystem::is_fifo(texts[0], ignored)) {
      fail_usage("--{} is a pipe, which can be read only once, and {}; save the samples to a file",
                 option.name, several);
    }
  });
  if constexpr (requires { options.metric; }) {
    if (options.metric) fail_usage("`metric` scores one model, and {}; give one", several);
  }
}

/// Of several models, says which one each message is about.
template <class Work>
auto run_on(const std::filesystem::path& name, const ModelNames& names, const Monitor& monitor,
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
  for (const std::filesystem::path& name : names) {
    reports.push_back(
        run_on(name, names, monitor, [&](const Monitor& own) { return work(name, options, own); }));
  }
  if (json) json->write(to_json(reports));
  if (json) json->finish();
  return reports;
}

}  // namespace onnxq

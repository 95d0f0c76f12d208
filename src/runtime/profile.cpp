#include "runtime/profile.h"

#include <nlohmann/json.hpp>

#include "core/files.h"
#include "core/text.h"

namespace onnxq {

NameMap<double> profile_kernels(const Session& session, const Sample& sample) {
  // The profiler reads the wall clock, so the fastest run is the one that was least disturbed.
  constexpr size_t kRuns = 5;
  constexpr std::string_view kSuffix = "_kernel_time";
  for (size_t run = 0; run < kRuns; ++run) session.run(sample);
  const MappedFile file = map_file(session.end_profiling());
  const std::string_view text(reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size());
  NameMap<std::vector<double>> by_run;
  try {
    size_t run = 0;
    for (const nlohmann::json& event : nlohmann::json::parse(text)) {
      std::string name = event.at("name");
      run += name == "model_run" ? 1 : 0;
      if (!name.ends_with(kSuffix) || run >= kRuns) continue;
      name.resize(name.size() - kSuffix.size());
      by_run.try_emplace(name, kRuns).first->second[run] += event.at("dur").get<double>() / 1000;
    }
  } catch (const nlohmann::json::parse_error&) {
    fail_scratch("the runtime's profile was cut short");
  } catch (const nlohmann::json::exception& error) {
    fail("the runtime's profile cannot be read: {}", printable(error.what()));
  }
  NameMap<double> fastest;
  for (const auto& [name, times] : by_run) fastest[name] = std::ranges::min(times);
  return fastest;
}

}  // namespace onnxq

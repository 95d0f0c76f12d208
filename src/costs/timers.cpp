#include "costs/timers.h"

#include <nlohmann/json.hpp>

#include "costs/chains.h"
#include "data/python_process.h"
#include "data/text_file.h"
#include "graph/io.h"
#include "platform/platform.h"
#include "runtime/timing.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

using Json = nlohmann::json;

/// Saves the models in `folder`, and lists them once for each shape.
Json write_heats(const fs::path& folder, std::span<const Heat> heats) {
  Json jobs = Json::array();
  size_t count = 0;
  for (const Heat& heat : heats) {
    std::vector<std::string> paths;
    for (const Model& model : heat.models) {
      const fs::path path = folder / fmt::format("{}.onnx", count++);
      PendingModel file(path);
      file.write(model);
      file.commit();
      paths.push_back(path.string());
    }
    for (const Shape& shape : heat.shapes) jobs.push_back({{"models", paths}, {"shape", shape}});
  }
  return jobs;
}

bool answers(const Json& times, const Json& jobs) {
  const auto is_time = [](const Json& time) { return time.is_number() && time > 0; };
  return times.is_array() && std::ranges::equal(times, jobs, [&](const Json& row, const Json& job) {
           return row.is_array() && row.size() == job["models"].size() &&
                  std::ranges::all_of(row, is_time);
         });
}

}  // namespace

HeatTimes time_here(const Runtime& runtime, std::span<const Heat> heats) {
  constexpr double kSeconds = 0.15;
  constexpr int kFewestRounds = 6;
  HeatTimes times;
  for (const Heat& heat : heats) {
    std::vector<Session> sessions;
    sessions.reserve(heat.models.size());
    for (const Model& model : heat.models) sessions.emplace_back(runtime, model);
    for (const Shape& shape : heat.shapes) {
      if (runtime.monitor.poll) runtime.monitor.poll();
      std::vector<double>& least = times.emplace_back();
      for (const std::vector<double>& series :
           time_in_turns(runtime, sessions, {{"x", chain_input(shape)}}, kSeconds, kFewestRounds))
        least.push_back(1e6 * series.front());
    }
  }
  return times;
}

HeatTimes time_by_program(const fs::path& program, const Monitor& monitor,
                          std::span<const Heat> heats) {
  const TemporaryPath folder = TemporaryPath::folder();
  const fs::path asked = folder.path() / "jobs.json";
  const fs::path answered = folder.path() / "times.json";
  const fs::path log = folder.path() / "log.txt";
  const Json jobs = write_heats(folder.path(), heats);
  write_whole(asked, jobs.dump());
  write_whole(answered, "");
  const platform::Result<bool> succeeded = platform::run_program(
      {fs::absolute(program).string(), asked.string(), answered.string()}, log, monitor.poll);
  if (!succeeded || !*succeeded) {
    fail("--timer {} failed: {}; it must be a program that runs as `PROGRAM JOBS.json TIMES.json`",
         quote_path(program), succeeded ? last_line_of(log) : succeeded.error().message());
  }
  const Json times = Json::parse(read_text(answered), nullptr, /*allow_exceptions=*/false);
  if (!answers(times, jobs)) {
    fail(
        "--timer {} wrote no times for the {} jobs; its second argument must get a JSON list "
        "with, for each job, a list of each model's nanoseconds",
        quote_path(program), jobs.size());
  }
  return times.get<HeatTimes>();
}

}  // namespace onnxq

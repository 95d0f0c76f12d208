#include "runtime/timing.h"

#include <chrono>

#include "platform/platform.h"

namespace onnxq {

std::vector<std::vector<double>> time_in_turns(const Runtime& runtime,
                                               std::span<const Session> sessions,
                                               const Sample& sample, double seconds,
                                               int fewest_rounds) {
  // On the CPU, the thread's own time leaves out whatever else the machine is doing.
  const auto now_ms = [&] {
    const std::chrono::duration<double> wall = std::chrono::steady_clock::now().time_since_epoch();
    return 1e3 * (runtime.provider.empty() ? platform::thread_seconds() : wall.count());
  };
  for (const Session& session : sessions) session.run(sample);
  constexpr int kMostRounds = 400;
  std::vector<std::vector<double>> times(sessions.size());
  const double end = now_ms() + seconds * 1e3;
  for (int round = 0; round < fewest_rounds || (round < kMostRounds && now_ms() < end); ++round) {
    for (size_t i = 0; i < sessions.size(); ++i) {
      const double start = now_ms();
      sessions[i].run(sample);
      times[i].push_back(now_ms() - start);
    }
  }
  for (std::vector<double>& series : times) std::ranges::sort(series);
  return times;
}

std::vector<double> time_sessions(const Runtime& runtime, std::span<const Session> sessions,
                                  const Sample& sample, double seconds) {
  constexpr int kFewestRounds = 3;
  std::vector<double> medians;
  for (const auto& series : time_in_turns(runtime, sessions, sample, seconds, kFewestRounds))
    medians.push_back(std::max(series[series.size() / 2], 1e-6));
  return medians;
}

}  // namespace onnxq

#include "runtime/job.h"

#include <algorithm>
#include <thread>

namespace onnxq {

Job::Job(const RuntimeOptions& options, Monitor monitor) {
  monitor.warning = [this, forward = std::move(monitor.warning)](std::string_view message) {
    if (std::ranges::find(warnings, message) != warnings.end()) return;
    warnings.emplace_back(message);
    if (forward) forward(message);
  };
  if (monitor.poll) {
    monitor.poll = [own = std::this_thread::get_id(), forward = std::move(monitor.poll)] {
      if (std::this_thread::get_id() == own) forward();
    };
  }
  runtime = load_runtime(options, std::move(monitor));
}

void Job::finish_stage(std::string stage) {
  const auto now = std::chrono::steady_clock::now();
  auto entry = std::ranges::find(seconds, stage, &std::pair<std::string, double>::first);
  if (entry == seconds.end()) entry = seconds.emplace(entry, std::move(stage), 0);
  entry->second += std::chrono::duration<double>(now - stage_start_).count();
  stage_start_ = now;
}

}  // namespace onnxq

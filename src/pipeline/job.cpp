#include "pipeline/job.h"

#include <map>
#include <thread>

#include "core/text.h"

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
  seconds.emplace_back(std::move(stage), std::chrono::duration<double>(now - stage_start_).count());
  stage_start_ = now;
}

void require_distinct(
    const std::vector<std::pair<std::string_view, std::filesystem::path>>& files) {
  std::map<std::filesystem::path, std::string_view> roles;
  for (const auto& [role, path] : files) {
    std::error_code error;
    if (path.empty() || std::filesystem::is_other(path, error)) continue;
    const auto [earlier, is_new] = roles.emplace(
        std::filesystem::weakly_canonical(std::filesystem::absolute(path), error), role);
    if (!is_new && !error)
      fail_usage("{} and {} are both {}; give each its own file", earlier->second, role,
                 quote_path(path));
  }
}

}  // namespace onnxq

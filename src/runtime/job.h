// What every command's pipeline keeps while it runs.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "core/parallel.h"
#include "runtime/runtime.h"

namespace onnxq {

class Job {
 public:
  /// Warnings pass through the job on their way to `monitor`, so that reports can repeat them.
  Job(const RuntimeOptions& options, Monitor monitor);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  void warn(std::string_view message) const { runtime.monitor.warning(message); }
  void note(std::string_view message) const {
    if (runtime.monitor.note) runtime.monitor.note(message);
  }
  /// Charges the time since the last call to `stage`.
  void finish_stage(std::string stage);

  Runtime runtime;
  std::vector<std::string> warnings;
  std::vector<std::pair<std::string, double>> seconds;

 private:
  std::shared_ptr<const void> threads_ = keep_threads();
  std::chrono::steady_clock::time_point stage_start_ = std::chrono::steady_clock::now();
};

}  // namespace onnxq

// Progress and messages on standard error: a bar on a terminal, plain lines otherwise.
#pragma once

#include <chrono>
#include <string>

#include "onnxq/monitor.h"

namespace onnxq::cli {

class Console {
 public:
  Console();

  /// The console must outlive it. A quiet one shows only warnings.
  Monitor monitor(bool quiet);
  void message(std::string_view kind, std::string_view text);
  void clear_bar();

 private:
  using Clock = std::chrono::steady_clock;
  void progress(std::string_view stage, size_t done, size_t total);

  bool is_terminal_;
  bool bar_shown_ = false;
  Clock::time_point started_;
  Clock::time_point last_shown_;
};

}  // namespace onnxq::cli

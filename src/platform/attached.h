// Running the user's program as if onnxq were not there. Only Linux has this.
#pragma once

#include <map>

#include "platform/platform.h"

namespace onnxq::platform {

struct Launch {
  std::vector<std::string> words;                ///< The first is sought on the path.
  std::map<std::string, std::string> variables;  ///< Besides this process's own.
  /// Each is this process's own stream if it is empty.
  std::filesystem::path input;
  std::filesystem::path output;
};

struct Exit {
  int code = 0;
  int signal = 0;
  bool was_interrupted = false;  ///< The user asked it to stop.
};

/// Waits for the program. Each signal that this process gets meanwhile reaches the program once.
Result<Exit> run_attached(Launch launch);

/// From now on, signals wait for the next program that `run_attached` starts, and do not end this
/// process. For use in the place of `on_interrupt`.
void hold_signals();

/// Ends this process as if that signal had, but without a core file.
[[noreturn]] void end_by_signal(int signal);

}  // namespace onnxq::platform

#include "signals.h"

#include <cstdio>
#include <cstdlib>

#include "onnxq/process.h"
#include "platform/platform.h"

namespace onnxq::cli {

void exit_cleanly_on_signals() {
  platform::on_interrupt([](int signal) {
    abandon_temporaries();
    std::fputs(platform::is_terminal(platform::kStandardError) ? "\n" : "", stderr);
    std::fputs("error: interrupted; no unfinished file was left\n", stderr);
    std::_Exit(128 + signal);
  });
}

}  // namespace onnxq::cli

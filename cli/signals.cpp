#include "signals.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "onnxq/process.h"

namespace onnxq::cli {

void exit_cleanly_on_signals() {
  // A write then fails with an error that we can report, instead of ending the process.
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) {  // Under nohup it must stay ignored.
    std::signal(SIGHUP, SIG_DFL);
    sigaddset(&signals, SIGHUP);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    int signal = 0;
    if (sigwait(&signals, &signal) != 0) return;
    abandon_temporaries();
    std::fputs(::isatty(STDERR_FILENO) != 0 ? "\n" : "", stderr);
    std::fputs("error: interrupted; no unfinished file was left\n", stderr);
    std::_Exit(128 + signal);
  }).detach();
}

}  // namespace onnxq::cli

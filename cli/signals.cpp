#include "signals.h"

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <new>
#include <utility>
#include <vector>

#include "onnxq/process.h"
#include "platform/platform.h"

namespace onnxq::cli {
namespace {

/// Set aside for cleaning up, which takes a little memory too.
std::vector<std::byte> spare_memory;

/// Memory can run out where no exception may pass, such as in a destructor or a library's thread.
[[noreturn]] void exit_on_lost_exception() {
  const char* message = "error: internal error: an exception was not caught; please report it\n";
  try {
    if (std::current_exception()) throw;
  } catch (const std::bad_alloc&) {
    message = "error: out of memory; try fewer --threads or smaller samples\n";
  } catch (...) {  // NOLINT(bugprone-empty-catch): the first message stands.
  }
  std::fputs(message, stderr);
  std::set_terminate([] { std::_Exit(1); });
  static std::once_flag freed;
  try {
    std::call_once(freed, [] { std::exchange(spare_memory, {}); });
    abandon_temporaries();
  } catch (...) {  // NOLINT(bugprone-empty-catch): leaving this handler would abort.
  }
  std::_Exit(1);
}

}  // namespace

void exit_cleanly_on_signals() {
  spare_memory.reserve(2'000'000);
  std::set_terminate(exit_on_lost_exception);
  platform::on_interrupt([](int signal) {
    abandon_temporaries();
    std::fputs(platform::is_terminal(platform::kStandardError) ? "\n" : "", stderr);
    std::fputs("error: interrupted; no unfinished file was left\n", stderr);
    std::_Exit(128 + signal);
  });
}

}  // namespace onnxq::cli

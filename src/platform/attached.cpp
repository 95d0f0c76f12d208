#include "platform/attached.h"

#include <cstdlib>

#ifdef __linux__

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace onnxq::platform {
namespace {

sigset_t set_of(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

sigset_t awaited_signals() {
  return set_of({SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD});
}

/// What was blocked before `hold_signals`, and so is for the program.
std::optional<sigset_t> inherited_mask;

/// A signal to the process group, as from Ctrl-C or `timeout`, has reached the program already, and
/// a second would cut its clean-up short. Nothing in a signal says where it was sent, so an idle
/// process in the same group is asked whether it got one too.
class Witness {
 public:
  Witness() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
    process_ = ::fork();
    socket_ = ends[process_ == 0 ? 1 : 0];
    ::close(ends[process_ == 0 ? 0 : 1]);
    if (process_ == 0) answer();
  }
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness() {
    ::close(socket_);
    if (process_ <= 0) return;
    ::kill(process_, SIGKILL);
    ::waitpid(process_, nullptr, 0);
  }

  bool also_got(int signal) const {
    bool got = false;
    return ::send(socket_, &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
           ::recv(socket_, &got, sizeof got, 0) > 0 && got;
  }

 private:
  [[noreturn]] void answer() const {
    ::prctl(PR_SET_NAME, "signal-witness");  // So that a signal to `onnxq` by name misses it.
    for (int signal = 0; ::recv(socket_, &signal, sizeof signal, MSG_WAITALL) > 0;) {
      const sigset_t wanted = set_of({signal});
      constexpr timespec kPatience{0, 20'000'000};
      const bool got = ::sigtimedwait(&wanted, nullptr, &kPatience) == signal;
      ::send(socket_, &got, sizeof got, MSG_NOSIGNAL);
    }
    ::_exit(0);
  }

  pid_t process_ = -1;
  int socket_ = -1;
};

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

Result<pid_t> start_attached(Launch& launch, const sigset_t& mask) {
  std::vector<std::string> variables;
  for (char** entry = environ; *entry; ++entry) {
    const std::string text = *entry;
    if (!launch.variables.contains(text.substr(0, text.find('=')))) variables.push_back(text);
  }
  for (const auto& [name, value] : launch.variables) variables.push_back(name + "=" + value);

  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  if (!launch.input.empty())
    ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, launch.input.c_str(), O_RDONLY, 0);
  if (!launch.output.empty()) {
    ::posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, launch.output.c_str(),
                                       O_WRONLY | O_CREAT | O_APPEND, 0600);
  }
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &mask);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, launch.words[0].c_str(), &files, &attributes,
                                   pointers_to(launch.words).data(), pointers_to(variables).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0) return std::unexpected(std::error_code(error, std::generic_category()));
  return child;
}

Result<Exit> forward_until_exit(pid_t child, const Witness& witness) {
  const sigset_t signals = awaited_signals();
  int status = 0;
  bool was_interrupted = false;
  for (pid_t ended = 0; ended != child;) {
    // In a process with several threads, another may get the SIGCHLD.
    constexpr timespec kPatience{0, 100'000'000};
    const int signal = ::sigtimedwait(&signals, nullptr, &kPatience);
    was_interrupted |=
        signal == SIGHUP || signal == SIGINT || signal == SIGQUIT || signal == SIGTERM;
    if (signal > 0 && signal != SIGCHLD) {
      if (!witness.also_got(signal) || ::getpgid(child) != ::getpgrp()) {
        ::kill(child, signal);
      } else {
        // `timeout` signals its child and then the group, which is meant as one signal.
        const sigset_t same = set_of({signal});
        constexpr timespec kAtOnce{};
        if (::sigtimedwait(&same, nullptr, &kAtOnce) == signal) witness.also_got(signal);
      }
    }
    ended = ::waitpid(child, &status, WNOHANG);
    if (ended < 0) return std::unexpected(std::error_code(errno, std::generic_category()));
  }
  return WIFSIGNALED(status) ? Exit{128 + WTERMSIG(status), WTERMSIG(status), was_interrupted}
                             : Exit{WEXITSTATUS(status), 0, was_interrupted};
}

}  // namespace

Result<Exit> run_attached(Launch launch) {
  const sigset_t signals = awaited_signals();
  sigset_t before;
  ::pthread_sigmask(SIG_BLOCK, &signals, &before);
  const Witness witness;
  const Result<Exit> result =
      start_attached(launch, inherited_mask.value_or(before)).and_then([&](pid_t child) {
        return forward_until_exit(child, witness);
      });
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return result;
}

void hold_signals() {
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, no exit code can be collected.
  sigset_t signals = awaited_signals();
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  ::pthread_sigmask(SIG_BLOCK, &signals, &inherited_mask.emplace());
}

void end_by_signal(int signal) {
  constexpr rlimit kNoCore{};
  ::setrlimit(RLIMIT_CORE, &kNoCore);
  std::signal(signal, SIG_DFL);
  const sigset_t own = set_of({signal});
  ::pthread_sigmask(SIG_UNBLOCK, &own, nullptr);
  std::raise(signal);
  std::_Exit(128 + signal);
}

}  // namespace onnxq::platform

#else

namespace onnxq::platform {

Result<Exit> run_attached(Launch /*launch*/) {
  return std::unexpected(std::make_error_code(std::errc::not_supported));
}

void hold_signals() {}

void end_by_signal(int signal) { std::_Exit(128 + signal); }

}  // namespace onnxq::platform

#endif

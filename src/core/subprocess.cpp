#include "core/subprocess.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <system_error>
#include <thread>

#include "core/text.h"

namespace onnxq {
namespace {

pid_t start_program(std::vector<std::string>& words, const std::filesystem::path& log) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  ::posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  // The command blocks Ctrl-C in all its threads, and a child would inherit that.
  posix_spawnattr_t attributes;
  sigset_t unblocked;
  sigemptyset(&unblocked);
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setsigmask(&attributes, &unblocked);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  pid_t child = 0;
  const int error =
      ::posix_spawnp(&child, arguments[0], &files, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (error != 0)
    fail("cannot run {}: {}", quote(words[0]), std::generic_category().message(error));
  return child;
}

}  // namespace

bool run_program(std::vector<std::string> words, const std::filesystem::path& log,
                 const std::function<void()>& poll) {
  const pid_t child = start_program(words, log);
  int status = 0;
  try {
    for (pid_t ended = 0; ended == 0 || (ended < 0 && errno == EINTR);) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      if (poll) poll();
      ended = ::waitpid(child, &status, WNOHANG);
    }
  } catch (...) {
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
    throw;
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

}  // namespace onnxq

#ifndef _WIN32

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <limits>
#include <mutex>
#include <set>
#include <thread>

#include "platform/platform.h"

extern char** environ;  // NOLINT(readability-redundant-declaration): macOS declares it nowhere.

namespace onnxq::platform {
namespace fs = std::filesystem;
namespace {

std::error_code last_error() { return {errno, std::generic_category()}; }

std::error_code error_unless(bool succeeded) {
  return succeeded ? std::error_code() : last_error();
}

/// If a standard descriptor is closed, a new file takes its number and gets whatever is printed.
Result<int> open_for_writing(const fs::path& path, int flags) {
  const int opened = ::open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666);
  if (opened < 0) return std::unexpected(last_error());
  if (opened > kStandardError) return opened;
  const Result<int> moved = duplicate(opened);
  ::close(opened);
  return moved;
}

uint64_t page_bytes() { return static_cast<uint64_t>(::sysconf(_SC_PAGESIZE)); }

struct MemoryInUse {
  uint64_t mapped = 0;
  uint64_t resident = 0;
};

/// Zeros where there is no /proc.
MemoryInUse memory_in_use() {
  MemoryInUse pages;
  std::ifstream("/proc/self/statm") >> pages.mapped >> pages.resident;
  return {pages.mapped * page_bytes(), pages.resident * page_bytes()};
}

Result<pid_t> start_program(std::vector<std::string>& words, const fs::path& log) {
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
  if (error != 0) return std::unexpected(std::error_code(error, std::generic_category()));
  return child;
}

/// A child is collected only under the mutex, so no number here can be another process's by now.
struct Children {
  std::mutex mutex;
  std::set<pid_t> running;
};

Children& children() {
  static auto& instance = *new Children;  // A signal may come while the process exits.
  return instance;
}

void kill_and_collect(pid_t child) {
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
}

}  // namespace

fs::path null_device() { return "/dev/null"; }

fs::path temporary_root() {
  for (const char* name : {"TMPDIR", "TMP", "TEMP", "TEMPDIR"}) {
    if (const char* value = std::getenv(name); value && *value != '\0') return value;
  }
  return "/tmp";
}

Result<int> create_file(const fs::path& path) { return open_for_writing(path, O_CREAT | O_EXCL); }

Result<int> open_stream(const fs::path& path) { return open_for_writing(path, 0); }

std::FILE* open_c_file(const fs::path& path, const char* mode) {
  return std::fopen(path.c_str(), mode);
}

Result<int> duplicate(int descriptor) {
  const int copy = ::fcntl(descriptor, F_DUPFD_CLOEXEC, kStandardError + 1);
  if (copy < 0) return std::unexpected(last_error());
  return copy;
}

std::error_code write_all(int descriptor, std::span<const std::byte> bytes) {
  constexpr size_t kLargestWrite = size_t{1} << 30;  // macOS refuses 2 GB at once.
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), std::min(bytes.size(), kLargestWrite));
    if (count < 0 && errno != EINTR) return last_error();
    if (count > 0) bytes = bytes.subspan(static_cast<size_t>(count));
  }
  return {};
}

std::error_code flush_to_disk(int descriptor) {
  return error_unless(::fsync(descriptor) == 0 || errno == EINVAL);
}

std::error_code close(int descriptor) { return error_unless(::close(descriptor) == 0); }

std::error_code replace(const fs::path& from, const fs::path& to) {
  return error_unless(::rename(from.c_str(), to.c_str()) == 0);
}

bool is_terminal(int descriptor) { return ::isatty(descriptor) != 0; }

bool is_same_file(const fs::path& path, int descriptor) {
  struct stat named{};
  struct stat opened{};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(descriptor, &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

bool may_write(const fs::path& path) { return ::access(path.c_str(), W_OK) == 0; }

bool is_lack_of_space(std::error_code error) {
  return error.value() == ENOSPC || error.value() == EDQUOT || error.value() == EFBIG;
}

std::error_code create_private_folder(const fs::path& path) {
  return error_unless(::mkdir(path.c_str(), S_IRWXU) == 0);
}

Result<std::shared_ptr<const void>> map_for_reading(const fs::path& path, size_t size) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return std::unexpected(last_error());
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const std::error_code error = last_error();
  ::close(descriptor);
  if (address == MAP_FAILED) return std::unexpected(error);
  return std::shared_ptr<void>(address, [size](void* mapped) { ::munmap(mapped, size); });
}

void release_pages(const void* mapping, size_t size) {
  ::madvise(const_cast<void*>(mapping), size, MADV_DONTNEED);
}

double thread_seconds() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

int allowed_cpus() {
#ifdef __linux__
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

uint64_t available_memory_bytes() {
  std::ifstream meminfo("/proc/meminfo");
  for (std::string key; meminfo >> key;) {
    uint64_t kilobytes = 0;
    if (key == "MemAvailable:" && meminfo >> kilobytes) return kilobytes * 1024;
  }
  return static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES)) * page_bytes() / 2;
}

uint64_t spare_address_space() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_AS, &limit) != 0) return std::numeric_limits<uint64_t>::max();
  return limit.rlim_cur - std::min<uint64_t>(limit.rlim_cur, memory_in_use().mapped);
}

uint64_t resident_bytes() {
  if (const uint64_t bytes = memory_in_use().resident; bytes > 0) return bytes;
  rusage usage{};  // Without /proc, the peak stands in. macOS counts it in bytes.
  ::getrusage(RUSAGE_SELF, &usage);
  return static_cast<uint64_t>(usage.ru_maxrss);
}

std::expected<void*, std::string> load_library(const fs::path& path) {
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) return std::unexpected(::dlerror());
  return library;
}

void* find_symbol(void* library, const char* name) { return ::dlsym(library, name); }

Result<bool> run_program(std::vector<std::string> words, const fs::path& log,
                         const std::function<void()>& poll) {
  std::unique_lock lock(children().mutex);
  const Result<pid_t> child = start_program(words, log);
  if (!child) return std::unexpected(child.error());
  children().running.insert(*child);
  int status = 0;
  try {
    for (pid_t ended = 0; ended == 0 || (ended < 0 && errno == EINTR);) {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      if (poll) poll();
      lock.lock();
      ended = ::waitpid(*child, &status, WNOHANG);
    }
  } catch (...) {
    lock.lock();
    kill_and_collect(*child);
    children().running.erase(*child);
    throw;
  }
  children().running.erase(*child);
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

void end_programs() {
  children().mutex.lock();  // Never released: the process is exiting.
  std::ranges::for_each(children().running, kill_and_collect);
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

void set_variable_if_unset(const char* name, const char* value) {
  ::setenv(name, value, /*overwrite=*/0);
}

void prepare_standard_streams() {
  for (int descriptor = 0; descriptor <= kStandardError; ++descriptor) {
    if (::fcntl(descriptor, F_GETFD) < 0) ::open(null_device().c_str(), O_RDWR);
  }
}

void on_interrupt(std::function<void(int)> handle) {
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
  std::thread([signals, handle = std::move(handle)] {
    if (int signal = 0; sigwait(&signals, &signal) == 0) handle(signal);
  }).detach();
}

}  // namespace onnxq::platform

#endif

#include "tap/shared.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>

namespace onnxq::tap {
namespace {

Ledger* map_ledger() {
  Dl_info library{};
  if (::dladdr(reinterpret_cast<void*>(&map_ledger), &library) == 0) return nullptr;
  std::string path = library.dli_fname;
  path = path.substr(0, path.rfind('/') + 1) + kLedgerFile;
  const int file = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file < 0) return nullptr;
  void* address = ::mmap(nullptr, sizeof(Ledger), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  ::close(file);
  return address == MAP_FAILED ? nullptr : static_cast<Ledger*>(address);
}

pthread_mutex_t* mutex_of(Ledger& ledger) {
  static_assert(sizeof(pthread_mutex_t) <= sizeof ledger.mutex);
  return reinterpret_cast<pthread_mutex_t*>(ledger.mutex.data());
}

/// Returns the error's number, or 0.
int write_parts(int file, std::span<const Bytes> parts) {
  // A write past the limit on a file's size would end the program with a signal.
  uint64_t size = 0;
  for (const Bytes part : parts) size += part.size();
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) return EFBIG;
  for (Bytes rest : parts) {
    while (!rest.empty()) {
      const ssize_t count = ::write(file, rest.data(), rest.size());
      if (count < 0 && errno != EINTR) return errno;
      if (count > 0) rest = rest.subspan(static_cast<size_t>(count));
    }
  }
  return 0;
}

}  // namespace

Ledger* open_ledger() {
  static Ledger* const ledger = map_ledger();
  return ledger && !std::atomic_ref(ledger->is_closed).load() ? ledger : nullptr;
}

Lock::Lock(Ledger& ledger) : ledger_(ledger) {
  // A process that was killed while it held the lock leaves at worst a count that is one off.
  if (::pthread_mutex_lock(mutex_of(ledger)) == EOWNERDEAD)
    ::pthread_mutex_consistent(mutex_of(ledger));
}

Lock::~Lock() { ::pthread_mutex_unlock(mutex_of(ledger_)); }

uint64_t now() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

void write_file(const std::string& path, std::span<const Bytes> parts) {
  const int file = ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  int error = file < 0 ? errno : write_parts(file, parts);
  if (file >= 0 && ::close(file) != 0 && error == 0) error = errno;
  if (error == 0) return;
  ::unlink(path.c_str());
  throw std::runtime_error(std::string("a file could not be written: ") + std::strerror(error));
}

bool onnxq_tap_open() {
  Ledger* ledger = open_ledger();
  pthread_mutexattr_t attributes;
  return ledger && ::pthread_mutexattr_init(&attributes) == 0 &&
         ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED) == 0 &&
         ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST) == 0 &&
         ::pthread_mutex_init(mutex_of(*ledger), &attributes) == 0;
}

void onnxq_tap_close() {
  with_ledger(-1, [](Ledger& ledger) {
    const Lock lock(ledger);
    std::atomic_ref(ledger.is_closed).store(true);
  });
}

bool onnxq_tap_attach() {
  Ledger* ledger = open_ledger();
  if (ledger) std::atomic_ref(ledger->saw_runtime).store(true);
  return ledger && !ledger->folder.empty();
}

void onnxq_tap_problem(int64_t model, const char* message) {
  Ledger* ledger = open_ledger();
  if (!ledger) return;
  const Lock lock(*ledger);
  auto& problem = model < 0 ? ledger->problem : ledger->models[model].problem;
  if (problem.empty()) problem.set(message);
}

}  // namespace onnxq::tap

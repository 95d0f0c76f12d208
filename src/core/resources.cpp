#include "core/resources.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <string>
#include <thread>

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// The number at `position` among a file's words. "max" and -1, which mean no limit, give nothing.
std::optional<double> read_number(const fs::path& path, int position = 0) {
  std::ifstream file(path);
  double value = 0;
  for (int i = 0; i <= position; ++i) file >> value;
  return file && value > 0 ? std::optional(value) : std::nullopt;
}

template <class T>
void tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

void read_group(const fs::path& folder, ContainerLimits& limits) {
  const auto quota = [&](std::optional<double> time, std::optional<double> period) {
    if (time && period) tighten(limits.cpus, *time / *period);
  };
  quota(read_number(folder / "cpu.max"), read_number(folder / "cpu.max", 1));
  quota(read_number(folder / "cpu.cfs_quota_us"), read_number(folder / "cpu.cfs_period_us"));
  constexpr double kUnlimited = 1e18;  // cgroup v1 writes a number near 2^63.
  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    const std::optional<double> bytes = read_number(folder / name);
    if (bytes && *bytes < kUnlimited) tighten(limits.memory_bytes, static_cast<uint64_t>(*bytes));
  }
}

uint64_t page_bytes() { return static_cast<uint64_t>(::sysconf(_SC_PAGESIZE)); }

uint64_t available_system_memory() {
  std::ifstream meminfo("/proc/meminfo");
  for (std::string key; meminfo >> key;) {
    uint64_t kilobytes = 0;
    if (key == "MemAvailable:" && meminfo >> kilobytes) return kilobytes * 1024;
  }
  return static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES)) * page_bytes() / 2;
}

/// What `ulimit -v` leaves.
uint64_t spare_address_space() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_AS, &limit) != 0) return std::numeric_limits<uint64_t>::max();
  const auto used =
      static_cast<uint64_t>(read_number("/proc/self/statm").value_or(0)) * page_bytes();
  return limit.rlim_cur - std::min<uint64_t>(limit.rlim_cur, used);
}

}  // namespace

ContainerLimits read_container_limits(const fs::path& root) {
  ContainerLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is "id:controllers:path"; cgroup v2 has one line, without controllers.
  for (std::string line; std::getline(groups, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    fs::path folder = root / "sys/fs/cgroup" / line.substr(first + 1, second - first - 1);
    read_group(folder, limits);
    for (const fs::path& part : fs::path(line.substr(second + 1)).relative_path()) {
      read_group(folder /= part, limits);
    }
  }
  return limits;
}

int usable_cpus() {
  int count = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
  if (const std::optional<double> quota = read_container_limits().cpus) {
    count = static_cast<int>(std::min<double>(count, std::ceil(*quota)));
  }
  return std::max(count, 1);
}

uint64_t spare_memory_bytes() {
  const uint64_t limit =
      read_container_limits().memory_bytes.value_or(std::numeric_limits<uint64_t>::max());
  return std::min({available_system_memory(), limit - std::min(limit, resident_bytes()),
                   spare_address_space()});
}

uint64_t resident_bytes() {
  if (const std::optional<double> pages = read_number("/proc/self/statm", 1)) {
    return static_cast<uint64_t>(*pages) * page_bytes();
  }
  rusage usage{};  // Without /proc, the peak stands in. macOS counts it in bytes.
  ::getrusage(RUSAGE_SELF, &usage);
  return static_cast<uint64_t>(usage.ru_maxrss);
}

}  // namespace onnxq

#include "core/resources.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <string>

#include "platform/platform.h"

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
  int count = platform::allowed_cpus();
  if (const std::optional<double> quota = read_container_limits().cpus) {
    count = static_cast<int>(std::min<double>(count, std::ceil(*quota)));
  }
  return std::max(count, 1);
}

uint64_t spare_memory_bytes() {
  const uint64_t limit =
      read_container_limits().memory_bytes.value_or(std::numeric_limits<uint64_t>::max());
  return std::min({platform::available_memory_bytes(), limit - std::min(limit, resident_bytes()),
                   platform::spare_address_space()});
}

uint64_t resident_bytes() { return platform::resident_bytes(); }

}  // namespace onnxq

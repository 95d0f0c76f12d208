// What this process may use, inside a container too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace onnxq {

/// The tightest limits among the process's control groups and their ancestors.
struct ContainerLimits {
  std::optional<double> cpus;
  std::optional<uint64_t> memory_bytes;
};
/// Reads cgroup v1 and v2 files under `root`, which only tests change.
ContainerLimits read_container_limits(const std::filesystem::path& root = "/");

/// Cores, after the affinity mask and the container's quota.
int usable_cpus();

/// Memory that this process can still take, after the container's limit and its own.
uint64_t spare_memory_bytes();

/// Memory that this process holds now.
uint64_t resident_bytes();

}  // namespace onnxq

// The custom operator behind a probe. Only runtime/ includes this.
#pragma once

#include <exception>
#include <map>
#include <random>

#include "runtime/library.h"
#include "runtime/probe.h"

namespace onnxq {

void register_probe_operator(const Library& library, OrtSessionOptions* options);

/// While it lives, the probes that this thread runs report to `observer`, and its
/// noise follows from `seed`.
class ObserverScope {
 public:
  ObserverScope(const Observer& observer, uint64_t seed);
  ObserverScope(const ObserverScope&) = delete;
  ObserverScope& operator=(const ObserverScope&) = delete;
  ~ObserverScope();

  /// Exceptions must not cross the runtime's C frames, so these hold one back until `rethrow`.
  void notify(const Library& library, size_t probe, const OrtKernelContext* context) noexcept;
  void draw_noise(const Library& library, uint64_t seed, bool is_normal,
                  OrtKernelContext* context) noexcept;
  void rethrow() const;

 private:
  const Observer& observer_;
  uint64_t seed_;
  std::map<uint64_t, std::mt19937_64> streams_;
  std::exception_ptr error_;
};

}  // namespace onnxq

// The custom operator behind a probe. Only runtime/ includes this.
#pragma once

#include <exception>

#include "runtime/library.h"
#include "runtime/probe.h"

namespace onnxq {

void register_probe_operator(const Library& library, OrtSessionOptions* options);

/// While it lives, the probes that this thread runs report to `observer`.
class ObserverScope {
 public:
  explicit ObserverScope(const Observer& observer);
  ObserverScope(const ObserverScope&) = delete;
  ObserverScope& operator=(const ObserverScope&) = delete;
  ~ObserverScope();

  /// Exceptions must not cross the runtime's C frames, so this holds one back until `rethrow`.
  void notify(const Library& library, size_t probe, const OrtKernelContext* context) noexcept;
  void rethrow() const;

 private:
  const Observer& observer_;
  std::exception_ptr error_;
};

}  // namespace onnxq

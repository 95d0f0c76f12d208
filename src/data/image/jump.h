// libjpeg and libpng report an error by a long jump.
#pragma once

#include <csetjmp>
#include <string>

#include "core/text.h"

namespace onnxq {

/// Turns such a jump into an exception.
class JumpGuard {
 public:
  /// `calls` must create nothing with a destructor, which a jump would skip.
  template <class Calls>
  void run(const Calls& calls) {
    // NOLINTNEXTLINE(modernize-avoid-setjmp-longjmp)
    if (setjmp(target_) != 0) fail("{}", printable(message_));
    calls();
  }

  /// For the library's error callback.
  [[noreturn]] void jump(const char* message) {
    message_ = message;
    std::longjmp(target_, 1);  // NOLINT(modernize-avoid-setjmp-longjmp)
  }

 private:
  std::jmp_buf target_;
  std::string message_;
};

}  // namespace onnxq

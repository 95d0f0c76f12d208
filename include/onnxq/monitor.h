#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace onnxq {

/// Hears about a running job. The callbacks are optional and are only called on the thread that
/// started the job. An exception thrown from one cancels the job and reaches its caller.
struct Monitor {
  std::function<void(std::string_view stage, size_t done, size_t total)> progress;
  std::function<void(std::string_view message)> warning;
  std::function<void(std::string_view message)> note;
  /// Called before each run of a model, as a chance to cancel.
  std::function<void()> poll;
};

}  // namespace onnxq

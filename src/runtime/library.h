// The C API of one loaded ONNX Runtime. Only runtime/ includes this.
#pragma once

#include <onnxruntime_c_api.h>

#include <filesystem>
#include <memory>

#include "core/tensor.h"

namespace onnxq {

/// The oldest API that has all we call: that of ONNX Runtime 1.17.
constexpr uint32_t kApiVersion = 17;
/// What only later releases have is called after a check of `Library::api_version`.
constexpr uint32_t kNewestApiVersion = 24;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

struct Library {
  const OrtApi* api = nullptr;
  OrtEnv* environment = nullptr;
  OrtMemoryInfo* cpu = nullptr;
  const char* version = nullptr;
  uint32_t api_version = 0;
  std::filesystem::path path;

  /// Throws the status's message, if there is one.
  void check(OrtStatus* status) const;

  /// Calls a function of the API whose last parameter receives its result.
  template <class T, class Function, class... Args>
  T get(Function OrtApi::* function, Args... args) const {
    T result{};
    check((api->*function)(args..., &result));
    return result;
  }

  /// A tensor that refers to the value's elements and keeps `owner` alive. Its type is undefined
  /// for a sequence or a map. Strings are copied, here and in `wrap`.
  Tensor view(const OrtValue* value, const std::shared_ptr<const void>& owner = {}) const;
  /// The same, but the numbers in a sequence or a map are joined: stacked if they have one shape.
  Tensor flatten(const OrtValue* value, const std::shared_ptr<const void>& owner) const;
  /// A value that refers to the tensor's elements.
  Owned<OrtValue> wrap(const Tensor& tensor) const;
};

}  // namespace onnxq

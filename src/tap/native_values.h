// ONNX Runtime's values as the tap's.
#pragma once

#include <onnxruntime_c_api.h>

#include <string>
#include <vector>

#include "tap/tap.h"

namespace onnxq::tap {

/// It does not own the elements of a numeric tensor.
struct NativeValue {
  std::string name;
  int64_t type = 0;
  std::vector<int64_t> shape;
  const void* data = nullptr;
  uint64_t bytes = 0;
  std::string strings;
};

NativeValue read_value(const OrtApi& api, const char* name, const OrtValue* value);
std::vector<NativeValue> read_bound_outputs(const OrtApi& api, const OrtIoBinding* binding);

std::vector<Value> views_of(const std::vector<NativeValue>& values);

}  // namespace onnxq::tap

#include "tap/native_values.h"

namespace onnxq::tap {
namespace {

/// By ONNX's number of the type. 0 where NumPy has no such type, and for strings.
constexpr std::array<uint8_t, 14> kElementBytes{0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8};

bool is_ok(const OrtApi& api, OrtStatus* status) {
  if (status) api.ReleaseStatus(status);
  return status == nullptr;
}

bool is_on_cpu(const OrtApi& api, const OrtValue* value) {
  const OrtMemoryInfo* memory = nullptr;
  if (!is_ok(api, api.GetTensorMemoryInfo(value, &memory))) return false;
  OrtMemoryInfoDeviceType device{};
  api.MemoryInfoGetDeviceType(memory, &device);
  return device == OrtMemoryInfoDeviceType_CPU;
}

bool read_strings(const OrtApi& api, const OrtValue* value, size_t count, std::string& strings) {
  for (size_t i = 0; i < count; ++i) {
    size_t size = 0;
    if (!is_ok(api, api.GetStringTensorElementLength(value, i, &size))) return false;
    std::string text(size, '\0');
    if (!is_ok(api, api.GetStringTensorElement(value, size, i, text.data())) || text.contains('\0'))
      return false;
    strings += text + '\0';
  }
  return true;
}

}  // namespace

NativeValue read_value(const OrtApi& api, const char* name, const OrtValue* value) {
  NativeValue result{.name = name ? name : ""};
  int is_tensor = 0;
  OrtTensorTypeAndShapeInfo* info = nullptr;
  if (!value || !is_ok(api, api.IsTensor(value, &is_tensor)) || is_tensor == 0 ||
      !is_ok(api, api.GetTensorTypeAndShape(value, &info)))
    return result;
  ONNXTensorElementDataType type{};
  size_t rank = 0;
  size_t count = 0;
  bool is_read = is_ok(api, api.GetTensorElementType(info, &type)) &&
                 is_ok(api, api.GetTensorShapeElementCount(info, &count)) &&
                 is_ok(api, api.GetDimensionsCount(info, &rank));
  result.shape.resize(rank);
  is_read = is_read && is_ok(api, api.GetDimensions(info, result.shape.data(), rank));
  api.ReleaseTensorTypeAndShapeInfo(info);
  if (!is_read || !is_on_cpu(api, value)) return result;

  const auto number = static_cast<size_t>(type);
  const size_t width = number < kElementBytes.size() ? kElementBytes[number] : 0;
  void* data = nullptr;
  if (type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING
          ? read_strings(api, value, count, result.strings)
          : width > 0 &&
                is_ok(api, api.GetTensorMutableData(const_cast<OrtValue*>(value), &data))) {
    result.type = type;
    result.data = data;
    result.bytes = width * count;
  }
  return result;
}

std::vector<NativeValue> read_bound_outputs(const OrtApi& api, const OrtIoBinding* binding) {
  OrtAllocator* allocator = nullptr;
  OrtValue** values = nullptr;
  size_t count = 0;
  if (!is_ok(api, api.GetAllocatorWithDefaultOptions(&allocator)) ||
      !is_ok(api, api.GetBoundOutputValues(binding, allocator, &values, &count)) || count == 0)
    return {};
  std::vector<NativeValue> outputs;
  for (size_t i = 0; i < count; ++i) {
    outputs.push_back(read_value(api, "", values[i]));
    api.ReleaseValue(values[i]);  // The binding still holds the elements.
  }
  allocator->Free(allocator, static_cast<void*>(values));
  return outputs;
}

std::vector<Value> views_of(const std::vector<NativeValue>& values) {
  std::vector<Value> views;
  views.reserve(values.size());
  for (const auto& [name, type, shape, data, bytes, strings] : values) {
    views.push_back({name.c_str(), type, shape.size(), shape.data(),
                     strings.empty() ? data : strings.data(), bytes + strings.size()});
  }
  return views;
}

}  // namespace onnxq::tap

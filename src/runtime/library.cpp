#include "runtime/library.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "core/resources.h"
#include "core/text.h"
#include "platform/platform.h"
#include "runtime/provider.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

#ifdef _WIN32
constexpr std::string_view kLibraryName = "onnxruntime.dll";
#else
constexpr std::string_view kLibraryName = "libonnxruntime";
#endif

/// Without a `chosen` path, this is the copy that an installed onnxq has among its libraries, or
/// else the one that it was built with.
std::pair<fs::path, void*> find_library(const fs::path& chosen) {
  if (chosen.empty()) {
    if (const auto installed = platform::load_library(ONNXQ_INSTALLED_RUNTIME))
      return {ONNXQ_INSTALLED_RUNTIME, *installed};
  }
  const fs::path path = chosen.empty() ? ONNXQ_DEFAULT_RUNTIME : chosen;
  // A bare file name in the current folder would otherwise be sought on the library path.
  std::error_code error;
  const auto loaded = platform::load_library(fs::exists(path, error) ? fs::absolute(path) : path);
  if (!loaded) {
    fail("cannot load ONNX Runtime from {}: {}; give --runtime the path of {}", quote_path(path),
         printable(loaded.error()), kLibraryName);
  }
  return {path, *loaded};
}

Library open_library(const fs::path& chosen) {
  // Official builds from 1.32 upload telemetry unless this is set before they start.
  platform::set_variable_if_unset("ORT_DISABLE_TELEMETRY", "1");
  const auto [path, handle] = find_library(chosen);
  const auto get_base =
      reinterpret_cast<decltype(&OrtGetApiBase)>(platform::find_symbol(handle, "OrtGetApiBase"));
  if (!get_base) {
    fail("{} is not ONNX Runtime; give --runtime the path of {}", quote_path(path), kLibraryName);
  }
  Library library{.version = get_base()->GetVersionString(), .path = path};
  // Each release has the API of its minor version, and complains aloud if asked for a later one.
  const std::vector<std::string> parts = absl::StrSplit(library.version, '.');
  if (parts.size() < 2 || parts[0] != "1" || !absl::SimpleAtoi(parts[1], &library.api_version))
    library.api_version = kNewestApiVersion;
  library.api_version = std::clamp(library.api_version, kApiVersion, kNewestApiVersion);
  library.api = get_base()->GetApi(library.api_version);
  if (!library.api) {
    fail("{} is ONNX Runtime {}, and onnxq needs 1.{} or later; upgrade it", quote_path(path),
         printable(library.version), kApiVersion);
  }
  // Failures reach us as statuses, so the runtime's log would only repeat them.
  library.environment = library.get<OrtEnv*>(&OrtApi::CreateEnv, ORT_LOGGING_LEVEL_FATAL, "onnxq");
  library.check(library.api->DisableTelemetryEvents(library.environment));
  library.cpu = library.get<OrtMemoryInfo*>(&OrtApi::CreateCpuMemoryInfo, OrtDeviceAllocator,
                                            OrtMemTypeDefault);
  return library;
}

/// Libraries are never unloaded: ONNX Runtime does not survive that.
const Library* cached_library(const fs::path& path) {
  static std::mutex mutex;
  static auto& libraries = *new std::map<fs::path, Library>;
  const std::scoped_lock lock(mutex);
  if (!libraries.contains(path)) libraries.emplace(path, open_library(path));
  return &libraries.at(path);
}

fs::path library_path(const RuntimeOptions& options) {
  if (!options.runtime.empty()) return options.runtime;
  return platform::variable("ONNXQ_RUNTIME");
}

}  // namespace

void Library::check(OrtStatus* status) const {
  if (!status) return;
  const Owned<OrtStatus> owned(status, api->ReleaseStatus);
  std::string message = api->GetErrorMessage(status);
  std::ranges::replace(message, '\n', ' ');
  message.erase(message.find_last_not_of(" .") + 1);
  if (message.contains("bad_alloc") || message.contains("Failed to allocate memory"))
    throw std::bad_alloc();
  throw Error(printable(message));
}

Tensor Library::view(const OrtValue* value, const std::shared_ptr<const void>& owner) const {
  if (!value || get<int>(&OrtApi::IsTensor, value) == 0) return {};
  const Owned<OrtTensorTypeAndShapeInfo> info(
      get<OrtTensorTypeAndShapeInfo*>(&OrtApi::GetTensorTypeAndShape, value),
      api->ReleaseTensorTypeAndShapeInfo);
  const auto type = static_cast<DataType>(
      get<ONNXTensorElementDataType>(&OrtApi::GetTensorElementType, info.get()));
  if (bit_width(type) == 0 && type != DataType::string) return {};
  Shape shape(get<size_t>(&OrtApi::GetDimensionsCount, info.get()));
  check(api->GetDimensions(info.get(), shape.data(), shape.size()));
  if (type == DataType::string) {
    std::vector<std::string> texts(*checked_size(shape));
    for (size_t i = 0; i < texts.size(); ++i) {
      texts[i].resize(get<size_t>(&OrtApi::GetStringTensorElementLength, value, i));
      check(api->GetStringTensorElement(value, texts[i].size(), i, texts[i].data()));
    }
    return make_tensor(std::move(shape), std::move(texts));
  }
  const void* data = get<void*>(&OrtApi::GetTensorMutableData, const_cast<OrtValue*>(value));
  return {type, std::move(shape), {owner, data}};
}

Tensor Library::flatten(const OrtValue* value, const std::shared_ptr<const void>& owner) const {
  if (!value || get<int>(&OrtApi::HasValue, value) == 0) return {};
  const auto kind = get<ONNXType>(&OrtApi::GetValueType, value);
  if (kind != ONNX_TYPE_SEQUENCE && kind != ONNX_TYPE_MAP) return view(value, owner);
  auto* allocator = get<OrtAllocator*>(&OrtApi::GetAllocatorWithDefaultOptions);
  const auto element = [&](size_t i) {
    const std::shared_ptr<OrtValue> copy(
        get<OrtValue*>(&OrtApi::GetValue, value, static_cast<int>(i), allocator),
        api->ReleaseValue);
    return flatten(copy.get(), copy);
  };
  if (kind == ONNX_TYPE_MAP) return element(1);  // The keys are element 0.
  std::vector<Tensor> parts(get<size_t>(&OrtApi::GetValueCount, value));
  std::vector<std::byte> bytes;
  for (size_t i = 0; i < parts.size(); ++i) bytes.append_range((parts[i] = element(i)).bytes());
  if (parts.empty() || !is_numeric(parts[0].type)) return {};
  Shape shape = parts[0].shape;
  const bool stacks = std::ranges::count(parts, shape, &Tensor::shape) == std::ssize(parts);
  shape.insert(shape.begin(), std::ssize(parts));
  if (!stacks) shape = {static_cast<int64_t>(bytes.size() / byte_size(parts[0].type, 1))};
  return copy_tensor(parts[0].type, shape, bytes);
}

Owned<OrtValue> Library::wrap(const Tensor& tensor) const {
  if (tensor.type == DataType::string) {
    Owned<OrtValue> value(
        get<OrtValue*>(&OrtApi::CreateTensorAsOrtValue,
                       get<OrtAllocator*>(&OrtApi::GetAllocatorWithDefaultOptions),
                       tensor.shape.data(), tensor.shape.size(),
                       ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING),
        api->ReleaseValue);
    size_t i = 0;
    for (const std::string& text : tensor.values<std::string>())
      check(api->FillStringTensorElement(value.get(), text.c_str(), i++));
    return value;
  }
  return {get<OrtValue*>(&OrtApi::CreateTensorWithDataAsOrtValue, cpu,
                         const_cast<void*>(tensor.data.get()), tensor.bytes().size(),
                         tensor.shape.data(), tensor.shape.size(),
                         static_cast<ONNXTensorElementDataType>(tensor.type)),
          api->ReleaseValue};
}

Runtime load_runtime(const RuntimeOptions& options, Monitor monitor) {
  if (options.threads && *options.threads < 1) {
    fail_usage("--threads is {}; it must be at least 1", *options.threads);
  }
  const Library& library = *cached_library(library_path(options));
  Runtime runtime{.library = &library,
                  .version = library.version,
                  .custom_ops = options.custom_ops,
                  .threads = options.threads.value_or(usable_cpus()),
                  .monitor = std::move(monitor)};
  choose_provider(options, runtime);
  return runtime;
}

bool Runtime::is_at_least(int minor) const {
  return std::cmp_greater_equal(library->api_version, minor);
}

}  // namespace onnxq

#include "runtime/provider.h"

#include <absl/strings/ascii.h>

#include <mutex>
#include <utility>

#include "core/text.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

constexpr std::string_view kProviderSuffix = "ExecutionProvider";
constexpr std::string_view kQnn = "QNNExecutionProvider";
constexpr std::string_view kWebGpu = "WebGpuExecutionProvider";
constexpr uint32_t kPluginsApi = 23;

std::string stem_of(const std::string& provider) {
  return provider.substr(0, provider.find(kProviderSuffix));
}

std::vector<std::string> built_in_providers(const Library& library) {
  char** names = nullptr;
  int count = 0;
  library.check(library.api->GetAvailableProviders(&names, &count));
  std::vector<std::string> providers(names, names + count);
  library.check(library.api->ReleaseAvailableProviders(names, count));
  return providers;
}

std::vector<const OrtEpDevice*> devices_of(const Library& library, const std::string& provider) {
  if (library.api_version < kPluginsApi) return {};
  const OrtEpDevice* const* all = nullptr;
  size_t count = 0;
  library.check(library.api->GetEpDevices(library.environment, &all, &count));
  std::vector<const OrtEpDevice*> devices(all, all + count);
  std::erase_if(devices, [&](const OrtEpDevice* device) {
    // A name such as OpenVINOExecutionProvider.AUTO is another provider of the same plugin, and one
    // call may name only one provider's devices.
    const std::string name = library.api->EpDevice_EpName(device);
    return flag_name(name) != flag_name(provider) || name.contains('.');
  });
  return devices;
}

/// A library in the folder of `other`, named as this system names them.
fs::path library_beside(const fs::path& other, const std::string& name) {
  return other.parent_path() / ((other.filename().string().starts_with("lib") ? "lib" : "") + name +
                                other.extension().string());
}

/// pip puts a plugin's package beside `onnxruntime/capi/`.
fs::path installed_plugin(const Library& library, const std::string& name) {
  const fs::path packages = library.path.parent_path().parent_path().parent_path();
  const std::string wanted = "onnxruntime_providers_" + name;
  for (const char* prefix : {"onnxruntime_", "onnxruntime_ep_"}) {
    std::error_code ignored;
    for (const fs::path& file : fs::directory_iterator(packages / (prefix + name), ignored)) {
      const std::string stem = file.stem().string();
      if (stem.ends_with(wanted) || stem.ends_with(wanted + "_plugin")) return file;
    }
  }
  return {};
}

/// Returns the provider's full name. A plugin stays loaded until the process ends.
std::string load_plugin(const Library& library, const std::string& name, const fs::path& plugin) {
  if (library.api_version < kPluginsApi)
    fail("ONNX Runtime {} loads no plugins; give --runtime version 1.{} or later",
         printable(library.version), kPluginsApi);
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const std::string registered = absl::AsciiStrToUpper(name).append(kProviderSuffix);
  try {
    if (devices_of(library, name).empty())
      library.check(library.api->RegisterExecutionProviderLibrary(
          library.environment, registered.c_str(), plugin.c_str()));
  } catch (const Error& error) {
    fail("{} cannot be loaded as a provider: {}; check --provider-library", quote_path(plugin),
         error.what());
  }
  const std::vector<const OrtEpDevice*> devices = devices_of(library, name);
  if (devices.empty())
    fail("{} offers no device for {} on this machine; check --provider and the drivers",
         quote_path(plugin), quote(name));
  return library.api->EpDevice_EpName(devices.front());
}

std::map<std::string, std::string> parse_provider_options(const std::vector<std::string>& entries) {
  std::map<std::string, std::string> options;
  std::string* last = nullptr;
  for (const std::string& entry : entries) {
    const size_t equals = entry.find('=');
    if (equals == 0 || (equals == std::string::npos && !last))
      fail_usage("--provider-option has {}; write KEY=VALUE", quote(entry));
    // Lists are split at commas, which may be part of a value.
    if (equals == std::string::npos) {
      last->append(",").append(entry);
    } else {
      last = &(options[entry.substr(0, equals)] = entry.substr(equals + 1));
    }
  }
  return options;
}

}  // namespace

std::string flag_name(const std::string& provider) { return lowercase(stem_of(provider)); }

void choose_provider(const RuntimeOptions& options, Runtime& runtime) {
  const Library& library = *runtime.library;
  const std::string name = flag_name(options.provider);
  if (name == "cpu") {
    if (!options.provider_library.empty() || !options.provider_option.empty())
      fail_usage(
          "--provider-library and --provider-option are for another provider than the CPU; give "
          "--provider NAME");
    return;
  }
  runtime.provider_options = parse_provider_options(options.provider_option);
  std::vector<std::string> known = built_in_providers(library);
  const auto built_in = std::ranges::find(known, name, flag_name);
  const fs::path plugin = !options.provider_library.empty() ? fs::absolute(options.provider_library)
                          : built_in == known.end()         ? installed_plugin(library, name)
                                                            : fs::path();
  if (plugin.empty() && built_in == known.end()) {
    std::ranges::transform(known, known.begin(), flag_name);
    fail("this ONNX Runtime has no provider {}, only {}; {}", quote(options.provider),
         quote_list(known, known.size()),
         name == "qnn" ? "run `pip install onnxruntime-qnn`, or give --provider-library"
         : name == "webgpu"
             ? "run `pip install onnxruntime-ep-webgpu`, or give --provider-library"
             : "give --runtime a build that has it, or --provider-library its plugin");
  }
  runtime.provider = plugin.empty() ? *built_in : load_plugin(library, name, plugin);
  if (runtime.provider == kQnn || runtime.provider == kWebGpu)
    runtime.final_provider = std::exchange(runtime.provider, {});
  if (runtime.final_provider != kQnn) return;
  std::map<std::string, std::string>& settings = runtime.provider_options;
  // Otherwise the graph's first Q and last DQ go to the CPU, and would count as fallbacks.
  settings.try_emplace("offload_graph_io_quantization", "0");
  if (!plugin.empty() && !settings.contains("backend_type"))
    settings.try_emplace("backend_path", library_beside(plugin, "QnnHtp").string());
}

Runtime deployed(Runtime runtime) {
  if (runtime.final_provider.empty()) return runtime;
  runtime.provider = std::exchange(runtime.final_provider, {});
  runtime.integers = Integers::native;
  return runtime;
}

bool is_emulated(const Runtime& runtime) {
#if defined(__x86_64__) || defined(_M_X64)
  if (runtime.final_provider == kQnn) return true;
#endif
  if (!deploys_on_gpu(runtime)) return false;
  const OrtApi& api = *runtime.library->api;
  const std::vector<const OrtEpDevice*> devices =
      devices_of(*runtime.library, runtime.final_provider);
  return !devices.empty() && std::ranges::all_of(devices, [&](const OrtEpDevice* device) {
    return api.HardwareDevice_Type(api.EpDevice_Device(device)) == OrtHardwareDeviceType_CPU;
  });
}

bool deploys_on_gpu(const Runtime& runtime) { return runtime.final_provider == kWebGpu; }

void append_provider(const Runtime& runtime, OrtSessionOptions* options) {
  const std::string& provider = runtime.provider;
  if (provider.empty()) return;
  const Library& library = *runtime.library;
  const OrtApi& api = *library.api;
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : runtime.provider_options) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  if (library.api_version >= kPlacementApi)
    library.check(
        api.AddSessionConfigEntry(options, "session.record_ep_graph_assignment_info", "1"));
  const bool is_plugin = !std::ranges::contains(built_in_providers(library), provider);
  if (is_plugin) {
    std::vector<const OrtEpDevice*> devices = devices_of(library, provider);
    // It takes only one, and then picks the adapter by itself.
    if (provider == kWebGpu) devices.resize(1);
    library.check(api.SessionOptionsAppendExecutionProvider_V2(
        options, library.environment, devices.data(), devices.size(), keys.data(), values.data(),
        keys.size()));
  } else if (flag_name(provider) == "cuda") {
    const Owned<OrtCUDAProviderOptionsV2> cuda(
        library.get<OrtCUDAProviderOptionsV2*>(&OrtApi::CreateCUDAProviderOptions),
        api.ReleaseCUDAProviderOptions);
    library.check(
        api.UpdateCUDAProviderOptions(cuda.get(), keys.data(), values.data(), keys.size()));
    library.check(api.SessionOptionsAppendExecutionProvider_CUDA_V2(options, cuda.get()));
  } else if (flag_name(provider) == "tensorrt") {
    const Owned<OrtTensorRTProviderOptionsV2> tensorrt(
        library.get<OrtTensorRTProviderOptionsV2*>(&OrtApi::CreateTensorRTProviderOptions),
        api.ReleaseTensorRTProviderOptions);
    library.check(
        api.UpdateTensorRTProviderOptions(tensorrt.get(), keys.data(), values.data(), keys.size()));
    library.check(api.SessionOptionsAppendExecutionProvider_TensorRT_V2(options, tensorrt.get()));
  } else {
    // Older releases take only short names, of which some are in capitals.
    const bool is_in_capitals =
        is_one_of(flag_name(provider), {"azure", "dml", "js", "webnn", "xnnpack"});
    const std::string name = library.api_version >= kPluginsApi ? provider
                             : is_in_capitals ? absl::AsciiStrToUpper(stem_of(provider))
                                              : stem_of(provider);
    library.check(api.SessionOptionsAppendExecutionProvider(options, name.c_str(), keys.data(),
                                                            values.data(), keys.size()));
  }
}

}  // namespace onnxq

#include "runtime/session.h"

#include <mutex>
#include <set>

#include "core/derived.h"
#include "core/spill.h"
#include "core/text.h"
#include "graph/io.h"
#include "runtime/derivation_nodes.h"
#include "runtime/library.h"
#include "runtime/noise.h"
#include "runtime/placement.h"
#include "runtime/probe_operator.h"
#include "runtime/provider.h"

namespace onnxq {
namespace {

Owned<OrtSessionOptions> configure(const Runtime& runtime, const SessionOptions& wanted) {
  const Library& library = *runtime.library;
  const OrtApi& api = *library.api;
  Owned<OrtSessionOptions> owned(library.get<OrtSessionOptions*>(&OrtApi::CreateSessionOptions),
                                 api.ReleaseSessionOptions);
  OrtSessionOptions* options = owned.get();
  library.check(api.SetIntraOpNumThreads(options, runtime.threads_per_run));
  if (wanted.keeps_no_memory) library.check(api.DisableCpuMemArena(options));
  library.check(api.SetSessionLogSeverityLevel(options, ORT_LOGGING_LEVEL_FATAL));
  // A memory pattern is one block per input shape: more memory, and more with every new shape.
  library.check(api.DisableMemPattern(options));
  if (wanted.optimization == Optimization::none) {
    library.check(api.SetSessionGraphOptimizationLevel(options, ORT_DISABLE_ALL));
  } else if (wanted.optimization == Optimization::simulate_integers ||
             runtime.integers == Integers::simulated) {
    library.check(api.AddSessionConfigEntry(options, "session.disable_quant_qdq", "1"));
  }
  if (runtime.integers == Integers::signed_kernels)
    library.check(api.AddSessionConfigEntry(options, "session.qdqisint8allowed", "1"));
  if (runtime.integers == Integers::unsaturated || runtime.integers == Integers::simulated)
    library.check(api.AddSessionConfigEntry(options, "session.x64quantprecision", "1"));
  if (!wanted.optimized_model.empty()) {
    library.check(api.SetOptimizedModelFilePath(options, wanted.optimized_model.c_str()));
    library.check(api.AddSessionConfigEntry(
        options, "session.optimized_model_external_initializers_file_name", "weights"));
  }
  if (!wanted.profile_prefix.empty()) {
    library.check(api.EnableProfiling(options, wanted.profile_prefix.c_str()));
  }
  try {
    append_provider(runtime, options);
  } catch (const Error& error) {
    fail_usage("the provider cannot be used: {}; check --provider and --provider-option",
               error.what());
  }
  register_probe_operator(library, options);
  for (const std::filesystem::path& path : runtime.custom_ops) {
    try {
      library.check(
          api.RegisterCustomOpsLibrary_V2(options, std::filesystem::absolute(path).c_str()));
    } catch (const Error& error) {
      fail_usage("--custom-ops {} cannot be loaded: {}", quote_path(path), error.what());
    }
  }
  return owned;
}

/// A runtime registers the probes' domain when it creates its first session, and two that do so at
/// once can both try. So others wait for the first.
OrtSession* create_session(const Library& library, const std::string& proto,
                           const std::filesystem::path& file, const OrtSessionOptions* options) {
  static std::mutex mutex;
  static std::set<const Library*> registered;
  std::unique_lock lock(mutex);
  if (registered.contains(&library)) lock.unlock();
  auto* session =
      file.empty() ? library.get<OrtSession*>(&OrtApi::CreateSessionFromArray, library.environment,
                                              proto.data(), proto.size(), options)
                   : library.get<OrtSession*>(&OrtApi::CreateSession, library.environment,
                                              file.c_str(), options);
  if (lock.owns_lock()) registered.insert(&library);
  return session;
}

DetachedModel serialize_for(const Model& model, const SessionOptions& options) {
  if (!options.file.empty()) return {};
  // Who looks at the graph or its kernels wants the model's own.
  const bool is_examined = !options.optimized_model.empty() || !options.profile_prefix.empty();
  return !is_examined && has_noise(model) ? serialize_detached(with_fixed_noise(model))
                                          : serialize_detached(model);
}

Tensor aligned(const Tensor& tensor) {
  if (derivation_of(tensor)) return computed(tensor);
  if (tensor.type == DataType::string) return tensor;
  const auto address = reinterpret_cast<uintptr_t>(tensor.data.get());
  if (address != 0 && address % kTensorAlignment == 0) return tensor;
  return copy_tensor(tensor.type, tensor.shape, tensor.bytes());
}

}  // namespace

/// Named tensors as the C API takes them.
struct Bindings {
  std::vector<Tensor> tensors;
  std::vector<Owned<OrtValue>> owners;
  std::vector<const char*> names;
  std::vector<const OrtValue*> values;

  void add(const Library& library, const std::string& name, Tensor tensor) {
    owners.push_back(library.wrap(tensor));
    tensors.push_back(std::move(tensor));
    names.push_back(name.c_str());
    values.push_back(owners.back().get());
  }
};

struct Session::State {
  const Library* library;
  std::function<void()> poll;
  std::string provider;
  std::vector<std::string> outputs;
  NameSet inputs;
  bool keeps_no_memory = false;
  Bindings constants;  // The runtime may refer to them for as long as the session lives.
  Owned<OrtSession> session{nullptr, nullptr};
};

Session::Session(const Runtime& runtime, const Model& model, const SessionOptions& options)
    : state_(std::make_shared<State>(runtime.library, runtime.monitor.poll, runtime.provider)) {
  state_->keeps_no_memory = options.keeps_no_memory;
  if (!options.keeps_no_memory) release_stowed_pages();
  const Library& library = *runtime.library;
  for (const Port& port : model.graph.inputs) state_->inputs.insert(port.name);
  for (const Port& port : model.graph.outputs) state_->outputs.push_back(port.name);
  const Owned<OrtSessionOptions> settings = configure(runtime, options);
  const std::optional<Model> deriving = with_derivations_as_nodes(model);
  if (deriving && options.optimization != Optimization::none) {
    library.check(library.api->AddSessionConfigEntry(
        settings.get(), "optimization.disable_specified_optimizers", "ConstantFolding"));
    // The last level folds a Cast of float16 weights too.
    library.check(
        library.api->SetSessionGraphOptimizationLevel(settings.get(), ORT_ENABLE_EXTENDED));
  }
  // An arena would keep the room for the largest widened weight, for each run at a time.
  if (deriving) library.check(library.api->DisableCpuMemArena(settings.get()));
  // The optimizer drops a Relu before a float8 QuantizeLinear, as if its codes were unsigned.
  if (std::ranges::any_of(
          model.constants,
          [](const auto& entry) { return entry.second.type == DataType::float8; }) &&
      runtime.provider.empty())
    library.check(library.api->SetSessionGraphOptimizationLevel(settings.get(), ORT_DISABLE_ALL));
  // From 1.32 the runtime then reads large models' weights where they are, and does not copy them.
  constexpr uint64_t kMostCopiedBytes = 200'000'000;
  if (needs_data_file(model, kMostCopiedBytes))
    library.check(library.api->AddSessionConfigEntry(
        settings.get(), "session.use_external_initializer_file_buffers_directly", "1"));
  // Packing a weight for its kernel makes a copy of it.
  if (is_huge(model))
    library.check(
        library.api->AddSessionConfigEntry(settings.get(), "session.disable_prepacking", "1"));
  const DetachedModel detached = serialize_for(deriving ? *deriving : model, options);
  Bindings& constants = state_->constants;
  for (const auto& [name, tensor] : detached.constants)
    constants.add(library, name, computed(tensor));
  try {
    library.check(library.api->AddExternalInitializers(
        settings.get(), constants.names.data(), constants.values.data(), constants.names.size()));
    state_->session = {create_session(library, detached.proto, options.file, settings.get()),
                       library.api->ReleaseSession};
  } catch (const Error& error) {
    const std::string_view reason = error.what();
    if (reason.contains("Could not find an implementation") ||
        reason.contains("Failed to find kernel")) {
      throw MissingKernel(
          fmt::format("ONNX Runtime {} has no kernel for a node of the model: {}; give --provider "
                      "and --runtime one that has",
                      runtime.version, reason),
          {error.what()});
    }
    const bool unknown_operator = reason.contains("not a registered");
    throw RuntimeFailure(
        fmt::format("ONNX Runtime {} cannot load the model: {}; {}", runtime.version, error.what(),
                    unknown_operator ? "give --custom-ops the library that defines the operator"
                                     : "mend the model, or give --runtime a newer ONNX Runtime"),
        {error.what()});
  }
  if (!options.keeps_no_memory) release_stowed_pages();
}

std::optional<Placement> Session::placement(const Model& model) const {
  return read_placement(*state_->library, state_->provider, state_->session.get(), model);
}

std::vector<Tensor> Session::run(const Sample& sample, const Observer& observer) const {
  if (state_->poll) state_->poll();
  const Library& library = *state_->library;
  Bindings inputs;
  for (const auto& [name, tensor] : sample) {
    if (state_->inputs.contains(name)) inputs.add(library, name, aligned(tensor));
  }
  std::vector<const char*> names;
  names.reserve(state_->outputs.size());
  for (const std::string& name : state_->outputs) names.push_back(name.c_str());
  std::vector<OrtValue*> values(names.size());
  ObserverScope scope(observer, noise_seed(sample));
  try {
    library.check(library.api->Run(state_->session.get(), nullptr, inputs.names.data(),
                                   inputs.values.data(), inputs.names.size(), names.data(),
                                   names.size(), values.data()));
  } catch (const Error& error) {
    throw InferenceError(error.what(), {error.what(), sample});
  }
  if (state_->keeps_no_memory) inputs.tensors.clear();
  std::vector<Tensor> outputs;
  for (OrtValue* value : values) {
    // An output lies in the session's arena, or is one of the inputs, so it keeps those alive.
    const auto release = [state = state_, fed = inputs.tensors](OrtValue* owned) {
      state->library->api->ReleaseValue(owned);
    };
    outputs.push_back(library.flatten(value, std::shared_ptr<OrtValue>(value, release)));
  }
  scope.rethrow();
  return outputs;
}

std::filesystem::path Session::end_profiling() const {
  const Library& library = *state_->library;
  auto* allocator = library.get<OrtAllocator*>(&OrtApi::GetAllocatorWithDefaultOptions);
  char* name = library.get<char*>(&OrtApi::SessionEndProfiling, state_->session.get(), allocator);
  std::filesystem::path path = name;
  library.check(library.api->AllocatorFree(allocator, name));
  return path;
}

}  // namespace onnxq

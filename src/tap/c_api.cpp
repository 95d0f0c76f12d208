#include "tap/c_api.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "tap/native_values.h"
#include "tap/shared.h"

namespace onnxq::tap {
namespace {

using NativeValues = std::vector<NativeValue>;

struct Objects {
  std::mutex mutex;
  std::map<const OrtSession*, int64_t> models;
  std::map<const OrtIoBinding*, NativeValues> bound_inputs;
};

Objects& objects() {
  // Never destroyed, since a program may release its sessions while it exits.
  static Objects& instance = *[] {
    const auto unlock = [] { objects().mutex.unlock(); };
    ::pthread_atfork([] { objects().mutex.lock(); }, unlock, unlock);
    return new Objects;
  }();
  return instance;
}

void with_objects(const auto& work) noexcept {
  with_ledger(-1, [&](Ledger& /*ledger*/) {
    const std::scoped_lock lock(objects().mutex);
    work(objects());
  });
}

/// `load(path)` loads a file, and `load(nullptr)` what the program asked for.
OrtStatus* load_session(const OrtApi& api, int64_t model, OrtSession** session, const auto& load) {
  bool is_loaded = false;
  if (const char* replacement = onnxq_tap_replacement(model)) {
    OrtStatus* status = load(replacement);
    is_loaded = status == nullptr;
    is_loaded ? onnxq_tap_swapped(model) : onnxq_tap_problem(model, api.GetErrorMessage(status));
    if (status) api.ReleaseStatus(status);
  }
  if (OrtStatus* status = is_loaded ? nullptr : load(nullptr)) return status;
  with_objects([&](Objects& all) { all.models[*session] = model; });
  return nullptr;
}

NativeValues read_values(const OrtApi& api, const char* const* names, const OrtValue* const* values,
                         size_t count) {
  NativeValues read;
  for (size_t i = 0; i < count; ++i)
    read.push_back(read_value(api, names ? names[i] : "", values[i]));
  return read;
}

/// The readers are called only if values are wanted.
Run begin_run(const OrtSession* session, const auto& read_inputs) noexcept {
  const uint64_t since = now();
  int64_t model = -1;
  with_objects([&](Objects& all) {
    if (all.models.contains(session)) model = all.models[session];
  });
  Run run;
  with_ledger(model, [&](const Ledger& ledger) {
    const NativeValues inputs = ledger.folder.empty() ? NativeValues() : read_inputs();
    const std::vector<Value> views = views_of(inputs);
    onnxq_tap_begin(&run, model, since, views.empty() ? nullptr : views.data(), views.size());
  });
  return run;
}

OrtStatus* end_run(const Run& run, OrtStatus* status, const auto& read_outputs) noexcept {
  const uint64_t since = now();
  with_ledger(run.model, [&](const Ledger& ledger) {
    const NativeValues outputs = status || ledger.folder.empty() ? NativeValues() : read_outputs();
    const std::vector<Value> views = views_of(outputs);
    onnxq_tap_end(&run, status == nullptr, since, views.data(), views.size());
  });
  return status;
}

/// A provider for another device copies an input when it is bound, and the program may then free
/// it.
bool is_still_mapped(const NativeValue& value) {
  const size_t offset = reinterpret_cast<uintptr_t>(value.data) % ::sysconf(_SC_PAGESIZE);
  char* start = static_cast<char*>(const_cast<void*>(value.data));
  return value.bytes == 0 || ::msync(start - offset, value.bytes + offset, MS_ASYNC) == 0;
}

NativeValues bound_inputs_of(const OrtIoBinding* binding) {
  NativeValues inputs;
  with_objects([&](Objects& all) { inputs = all.bound_inputs[binding]; });
  for (NativeValue& input : inputs) {
    if (!is_still_mapped(input)) input.type = 0;
  }
  return inputs;
}

struct AsyncRun {
  Run run;
  RunAsyncCallbackFn callback;
  void* user_data;
};

/// The functions get no word of the runtime that they belong to, so each slot has its own.
template <size_t Slot>
struct Hooks {
  static inline const OrtApi* api = nullptr;

  static OrtStatus* from_file(const OrtEnv* env, const char* path, const OrtSessionOptions* options,
                              OrtSession** out) noexcept {
    return load_session(*api, onnxq_tap_model(path, nullptr, 0), out, [&](const char* other) {
      return api->CreateSession(env, other ? other : path, options, out);
    });
  }

  static OrtStatus* from_memory(const OrtEnv* env, const void* bytes, size_t size,
                                const OrtSessionOptions* options, OrtSession** out) noexcept {
    return load_session(*api, onnxq_tap_model(nullptr, bytes, size), out, [&](const char* other) {
      return other ? api->CreateSession(env, other, options, out)
                   : api->CreateSessionFromArray(env, bytes, size, options, out);
    });
  }

  static OrtStatus* packed_from_file(const OrtEnv* env, const char* path,
                                     const OrtSessionOptions* options,
                                     OrtPrepackedWeightsContainer* weights,
                                     OrtSession** out) noexcept {
    return load_session(*api, onnxq_tap_model(path, nullptr, 0), out, [&](const char* other) {
      return api->CreateSessionWithPrepackedWeightsContainer(env, other ? other : path, options,
                                                             weights, out);
    });
  }

  static OrtStatus* packed_from_memory(const OrtEnv* env, const void* bytes, size_t size,
                                       const OrtSessionOptions* options,
                                       OrtPrepackedWeightsContainer* weights,
                                       OrtSession** out) noexcept {
    return load_session(*api, onnxq_tap_model(nullptr, bytes, size), out, [&](const char* other) {
      return other ? api->CreateSessionWithPrepackedWeightsContainer(env, other, options, weights,
                                                                     out)
                   : api->CreateSessionFromArrayWithPrepackedWeightsContainer(
                         env, bytes, size, options, weights, out);
    });
  }

  static void release_session(OrtSession* session) noexcept {
    with_objects([&](Objects& all) { all.models.erase(session); });
    api->ReleaseSession(session);
  }

  static OrtStatus* run(OrtSession* session, const OrtRunOptions* options, const char* const* names,
                        const OrtValue* const* inputs, size_t count,
                        const char* const* output_names, size_t output_count,
                        OrtValue** outputs) noexcept {
    const Run begun = begin_run(session, [&] { return read_values(*api, names, inputs, count); });
    return end_run(
        begun,
        api->Run(session, options, names, inputs, count, output_names, output_count, outputs),
        [&] { return read_values(*api, nullptr, outputs, output_count); });
  }

  static void end_async(void* pending, OrtValue** outputs, size_t count, OrtStatus* status) {
    const AsyncRun own = *static_cast<AsyncRun*>(pending);
    delete static_cast<AsyncRun*>(pending);
    end_run(own.run, status, [&] { return read_values(*api, nullptr, outputs, count); });
    own.callback(own.user_data, outputs, count, status);
  }

  static OrtStatus* run_async(OrtSession* session, const OrtRunOptions* options,
                              const char* const* names, const OrtValue* const* inputs, size_t count,
                              const char* const* output_names, size_t output_count,
                              OrtValue** outputs, RunAsyncCallbackFn callback,
                              void* user_data) noexcept {
    const Run begun = begin_run(session, [&] { return read_values(*api, names, inputs, count); });
    auto* pending = new (std::nothrow) AsyncRun{begun, callback, user_data};
    OrtStatus* status =
        api->RunAsync(session, options, names, inputs, count, output_names, output_count, outputs,
                      pending ? end_async : callback, pending ? pending : user_data);
    if (!status) return nullptr;
    delete pending;
    return end_run(begun, status, [] { return NativeValues(); });
  }

  static OrtStatus* bind_input(OrtIoBinding* binding, const char* name,
                               const OrtValue* value) noexcept {
    if (OrtStatus* status = api->BindInput(binding, name, value)) return status;
    with_objects([&](Objects& all) {
      NativeValues& inputs = all.bound_inputs[binding];
      std::erase_if(inputs, [&](const NativeValue& input) { return input.name == name; });
      inputs.push_back(read_value(*api, name, value));
    });
    return nullptr;
  }

  static void clear_inputs(OrtIoBinding* binding) noexcept {
    with_objects([&](Objects& all) { all.bound_inputs.erase(binding); });
    api->ClearBoundInputs(binding);
  }

  static void release_binding(OrtIoBinding* binding) noexcept {
    with_objects([&](Objects& all) { all.bound_inputs.erase(binding); });
    api->ReleaseIoBinding(binding);
  }

  static OrtStatus* run_bound(OrtSession* session, const OrtRunOptions* options,
                              const OrtIoBinding* binding) noexcept {
    const Run begun = begin_run(session, [&] { return bound_inputs_of(binding); });
    return end_run(begun, api->RunWithBinding(session, options, binding),
                   [&] { return read_bound_outputs(*api, binding); });
  }

  static void install(const OrtApi& real, OrtApi& table) {
    api = &real;
    table.CreateSession = from_file;
    table.CreateSessionFromArray = from_memory;
    table.CreateSessionWithPrepackedWeightsContainer = packed_from_file;
    table.CreateSessionFromArrayWithPrepackedWeightsContainer = packed_from_memory;
    table.ReleaseSession = release_session;
    table.Run = run;
    table.RunAsync = run_async;
    table.BindInput = bind_input;
    table.ClearBoundInputs = clear_inputs;
    table.ReleaseIoBinding = release_binding;
    table.RunWithBinding = run_bound;
  }
};

}  // namespace

void hook_functions(size_t slot, const OrtApi& real, OrtApi& table) {
  constexpr std::array<void (*)(const OrtApi&, OrtApi&), kMostRuntimes> kInstallers{
      Hooks<0>::install, Hooks<1>::install, Hooks<2>::install, Hooks<3>::install};
  kInstallers[slot](real, table);
}

}  // namespace onnxq::tap

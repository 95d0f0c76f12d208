// A program that links ONNX Runtime gets all its functions through `OrtGetApiBase`. The tap is
// preloaded, so the loader binds that name to the one here, which hands out a changed copy of the
// runtime's table.
#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <vector>

#include "tap/c_api.h"
#include "tap/shared.h"

namespace onnxq::tap {
namespace {

using GetBase = const OrtApiBase* (*)();
constexpr const char* kEntryName = "OrtGetApiBase";

bool is_in_tap(void* address) {
  Dl_info theirs{};
  Dl_info ours{};
  return ::dladdr(address, &theirs) != 0 &&
         ::dladdr(reinterpret_cast<void*>(&is_in_tap), &ours) != 0 &&
         theirs.dli_fbase == ours.dli_fbase;
}

/// The entry of a library that is loaded, or of one that it needs.
GetBase entry_of(const char* library) {
  void* handle = ::dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (!handle) return nullptr;
  void* entry = ::dlsym(handle, kEntryName);
  // The handle stays open if it is used, since the tap's table points into the library.
  if (entry && !is_in_tap(entry)) return reinterpret_cast<GetBase>(entry);
  ::dlclose(handle);
  return nullptr;
}

/// What `caller` would have reached without the tap. A plug-in's runtime is not among the next
/// libraries, but among those that the plug-in needs.
GetBase find_real_entry(void* caller) {
  if (void* next = ::dlsym(RTLD_NEXT, kEntryName)) return reinterpret_cast<GetBase>(next);
  if (Dl_info library{}; ::dladdr(caller, &library) != 0) {
    if (const GetBase entry = entry_of(library.dli_fname)) return entry;
  }
  std::vector<std::string> loaded;
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* names) {
        static_cast<std::vector<std::string>*>(names)->emplace_back(info->dlpi_name);
        return 0;
      },
      &loaded);
  for (const std::string& library : loaded) {
    if (const GetBase entry = entry_of(library.c_str())) return entry;
  }
  return nullptr;
}

/// How many bytes can be read from `address` on, within its library.
size_t readable_bytes(const void* address) {
  std::pair<uintptr_t, size_t> search{reinterpret_cast<uintptr_t>(address), 0};
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* state) {
        auto& [place, left] = *static_cast<std::pair<uintptr_t, size_t>*>(state);
        for (const auto& segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
          const uintptr_t offset = place - info->dlpi_addr - segment.p_vaddr;
          if (segment.p_type == PT_LOAD && offset < segment.p_memsz)
            left = segment.p_memsz - offset;
        }
        return left > 0 ? 1 : 0;
      },
      &search);
  return search.second;
}

struct HookedRuntime {
  const OrtApiBase* real;
  OrtApiBase base;
  /// A later runtime has more functions than the header that this was built with.
  struct {
    OrtApi known;
    std::array<void*, 2048> later;
  } table;
};
std::array<HookedRuntime, kMostRuntimes> hooked_runtimes;

/// Every version is served by one table.
template <size_t Slot>
const OrtApi* get_api(uint32_t version) noexcept {
  HookedRuntime& runtime = hooked_runtimes[Slot];
  return runtime.real->GetApi(version) ? &runtime.table.known : nullptr;
}

const OrtApiBase* hooked(const OrtApiBase* real) {
  constexpr uint32_t kOldestVersion = 14;  // The first that says on which device a tensor is.
  const std::string version = real->GetVersionString();
  if (version.starts_with("1.") && std::strtoul(&version[2], nullptr, 10) < kOldestVersion)
    throw std::runtime_error("its ONNX Runtime is " + version +
                             ", and 1.14 is the oldest that works");
  const OrtApi* api = real->GetApi(kOldestVersion);
  const size_t size = std::min(readable_bytes(api), sizeof(HookedRuntime::table));
  if (size == 0) return real;

  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  constexpr std::array kGetters{get_api<0>, get_api<1>, get_api<2>, get_api<3>};
  for (size_t slot = 0; slot < kMostRuntimes; ++slot) {
    HookedRuntime& runtime = hooked_runtimes[slot];
    if (!runtime.real) {
      runtime.real = real;
      runtime.base = {kGetters[slot], real->GetVersionString};
      std::memcpy(&runtime.table, api, size);
      hook_functions(slot, *api, runtime.table.known);
    }
    if (runtime.real == real) return &runtime.base;
  }
  throw std::runtime_error("it holds too many copies of ONNX Runtime to follow them all");
}

}  // namespace
}  // namespace onnxq::tap

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const OrtApiBase* OrtGetApiBase() noexcept {
  using namespace onnxq::tap;
  const GetBase entry = find_real_entry(__builtin_return_address(0));
  ::dlerror();  // The program must not take the searches' failures for its own.
  const OrtApiBase* base = entry ? entry() : nullptr;
  if (!base) return nullptr;
  onnxq_tap_attach();
  with_ledger(-1, [&](Ledger& /*ledger*/) { base = hooked(base); });
  return base;
}

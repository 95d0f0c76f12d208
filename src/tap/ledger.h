// What onnxq and the processes of a recorded program share: one file beside the tap's library,
// which each of them maps. So nothing is lost if a process is killed, and one limit binds them all.
// Both sides come from one build, so the layout has no version.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace onnxq::tap {

constexpr const char* kLedgerFile = "ledger";
constexpr size_t kMostModels = 64;
constexpr size_t kMostSamples = 1000;

/// A string in place. What does not fit is cut off.
template <size_t Capacity>
struct Text {
  std::array<char, Capacity> characters;

  void set(std::string_view text) {
    characters.fill(0);
    std::ranges::copy(text.substr(0, Capacity - 1), characters.begin());
  }
  const char* c_str() const { return characters.data(); }
  bool empty() const { return characters[0] == 0; }
};
using PathText = Text<4096>;

/// A run whose inputs are on disk.
struct KeptRun {
  uint64_t key;  ///< Random. The runs with the lowest keys are the ones kept.
  uint64_t number;
  uint64_t bytes;
  /// The number of the first run of those that handed their state on to this one.
  uint64_t stream;
  /// The same, also following inputs that stay the same, such as a diffusion model's prompt.
  uint64_t episode;
  bool is_whole;  ///< The file is written, and the run succeeded.
};

struct ModelEntry {
  uint64_t digest;
  PathText source;       ///< Empty for a model from memory.
  PathText replacement;  ///< What to load in its place.
  Text<512> problem;     ///< The first thing that went wrong.
  bool is_stored;
  uint64_t swapped_sessions;
  uint64_t started_runs;
  uint64_t runs;  ///< That succeeded.
  uint64_t nanoseconds;
  /// A run whose key is this or more is not kept, since one with this key had to go.
  uint64_t key_limit;
  bool met_disk_limit;
  uint64_t kept_bytes;
  uint64_t kept_count;
  std::array<KeptRun, kMostSamples> kept;
};

/// Something by which a later run can be known to continue an earlier one.
struct Mark {
  uint64_t fingerprint;
  uint64_t age;
  uint64_t stream;
  uint64_t episode;
};

struct Ledger {
  alignas(16) std::array<std::byte, 64> mutex;
  PathText folder;  ///< Where models and samples go. Empty if runs are only timed.
  uint64_t seed;
  uint64_t most_samples;
  uint64_t most_bytes;
  bool is_closed;
  bool saw_runtime;
  Text<512> problem;  ///< One that belongs to no model.
  /// By the steady clock.
  uint64_t first_run_start;
  uint64_t last_run_end;
  uint64_t storing_nanoseconds;
  uint64_t sampling_nanoseconds;
  uint64_t model_count;
  std::array<ModelEntry, kMostModels> models;
  uint64_t mark_count;
  std::array<std::array<Mark, 4>, 4096> marks;
};

/// Holds the model, under its own name, and its external data.
inline std::string model_folder(const Ledger& ledger, size_t model) {
  return ledger.folder.c_str() + ("/model" + std::to_string(model));
}
constexpr const char* kUnnamedModel = "model.onnx";

inline std::string run_file(const Ledger& ledger, size_t model, uint64_t number) {
  return ledger.folder.c_str() + ("/run" + std::to_string(model) + "-" + std::to_string(number));
}

/// A run's file has this for each input, followed by its name, shape and elements. Each string
/// among the elements ends with a zero.
struct StoredValue {
  uint64_t name_size;
  int64_t type;
  uint64_t rank;
  uint64_t bytes;
};

}  // namespace onnxq::tap

// onnxq's side of the tap: a temporary folder with its files and the ledger.
#pragma once

#include <chrono>

#include "core/files.h"
#include "onnxq/capture.h"
#include "platform/attached.h"
#include "tap/ledger.h"

namespace onnxq {

class Tapping {
 public:
  explicit Tapping(const tap::Ledger& settings);

  const std::filesystem::path& folder() const { return folder_.path(); }
  /// What puts the tap into a program.
  std::map<std::string, std::string> environment() const;
  /// Runs a program with the tap in it.
  Ending run(platform::Launch launch);

  struct Seen {
    std::unique_ptr<tap::Ledger> ledger;
    double seconds = 0;  ///< Since the program was started, or else since this was made.
  };
  Seen close() const;

 private:
  TemporaryPath folder_ = TemporaryPath::folder();
  void* library_ = nullptr;
  std::chrono::steady_clock::time_point start_;
};

/// Why a ledger may hold no run of any model, and what to do about that.
std::string explain_no_runs(const tap::Ledger& ledger);

/// Without the wait for the disk that a `PendingFile` has.
void write_quickly(const std::filesystem::path& path, std::string_view content);

inline double in_seconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e9; }

}  // namespace onnxq

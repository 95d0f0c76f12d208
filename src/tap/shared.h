// The tap's own means: the mapped ledger and its lock, the clock, and writing files.
#pragma once

#include <boost/hash2/xxhash.hpp>
#include <span>
#include <stdexcept>

#include "tap/ledger.h"
#include "tap/tap.h"

namespace onnxq::tap {

/// Null if it cannot be mapped, or once it is closed.
Ledger* open_ledger();

/// Holds off all other threads and processes.
class Lock {
 public:
  explicit Lock(Ledger& ledger);
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock();

 private:
  Ledger& ledger_;
};

/// Calls `work(ledger)` if there is one. An exception only becomes a problem of `model`.
void with_ledger(int64_t model, const auto& work) noexcept {
  try {
    if (Ledger* ledger = open_ledger()) work(*ledger);
  } catch (const std::exception& error) {
    onnxq_tap_problem(model, error.what());
  }
}

uint64_t now();

using Bytes = std::span<const char>;

/// Throws, and leaves no file, unless all is written.
void write_file(const std::string& path, std::span<const Bytes> parts);

inline uint64_t hash_of(std::initializer_list<uint64_t> words) {
  boost::hash2::xxhash_64 hash;
  hash.update(words.begin(), words.size() * sizeof(uint64_t));
  return hash.result();
}

}  // namespace onnxq::tap

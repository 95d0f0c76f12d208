// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/npy.h"

struct zip;

namespace onnxq {

/// An archive in memory, which must outlive it. For one thread.
class NpzArchive {
 public:
  explicit NpzArchive(std::span<const std::byte> file);

  /// The arrays' names, by which the other functions' `index` goes.
  const std::vector<std::string>& names() const { return names_; }
  NpyHeader header(size_t index) const;
  Tensor read(size_t index) const;
  /// Passes the array's .npy file to `sink` piece by piece.
  void extract(size_t index, const std::function<void(std::span<const std::byte>)>& sink) const;

 private:
  struct Entry {
    uint64_t position;
    uint64_t size;
  };

  std::shared_ptr<zip> archive_;
  std::vector<std::string> names_;
  std::vector<Entry> entries_;
};

}  // namespace onnxq

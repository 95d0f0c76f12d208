// NumPy's .npz format: a zip archive of .npy files.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "data/npy.h"
#include "onnxq/samples.h"

struct zip;

namespace onnxq {

/// An open archive, for one thread.
class NpzArchive {
 public:
  /// `file` must outlive the archive.
  explicit NpzArchive(std::span<const std::byte> file);
  /// Reads only what is asked for, which suits a large file.
  explicit NpzArchive(const std::filesystem::path& path);

  /// The arrays' names, by which the other functions' `index` goes.
  const std::vector<std::string>& names() const { return names_; }
  NpyHeader header(size_t index) const;
  Tensor read(size_t index) const;
  uint64_t inflated_size(size_t index) const { return entries_[index].size; }
  /// Passes the array's .npy file to `sink` piece by piece.
  void extract(size_t index, const std::function<void(std::span<const std::byte>)>& sink) const;

 private:
  struct Entry {
    uint64_t position;
    uint64_t size;
  };

  explicit NpzArchive(std::shared_ptr<zip> archive);

  std::shared_ptr<zip> archive_;
  std::vector<std::string> names_;
  std::vector<Entry> entries_;
};

/// The bytes of an uncompressed archive of the sample's tensors.
std::string format_npz(const Sample& sample);

}  // namespace onnxq

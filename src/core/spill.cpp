#include "core/spill.h"

#include <atomic>
#include <cerrno>
#include <fstream>

#include "core/derived.h"
#include "core/text.h"
#include "platform/platform.h"

namespace onnxq {
namespace {

constexpr size_t kLeastStowedBytes = 256'000;
constexpr uint64_t kMostBytesKept = 200'000'000;

/// The members are in this order so that a file is unmapped before it is removed.
struct StowedFile {
  std::shared_ptr<const TemporaryPath> folder;
  TemporaryPath path;
  MappedFile mapped;
};

struct Stowage {
  std::atomic<uint64_t> bytes_kept;
  std::mutex mutex;
  std::weak_ptr<const TemporaryPath> folder;
  std::vector<std::weak_ptr<const StowedFile>> files;
};

Stowage& stowage() {
  static auto& instance = *new Stowage;  // Tensors may outlive static objects.
  return instance;
}

std::shared_ptr<const StowedFile> move_to_file(const Tensor& weight) {
  const std::scoped_lock lock(stowage().mutex);
  std::shared_ptr<const TemporaryPath> folder = stowage().folder.lock();
  if (!folder) stowage().folder = folder = std::make_shared<TemporaryPath>(TemporaryPath::folder());
  const TemporaryPath path = write_working_copy(weight, *folder);
  const auto file = std::make_shared<const StowedFile>(folder, path, map_file(path.path()));
  stowage().files.push_back(file);
  return file;
}

}  // namespace

TemporaryPath write_working_copy(const Tensor& tensor, const TemporaryPath& folder) {
  const TemporaryPath path = TemporaryPath::beside(folder.path() / "");
  std::ofstream file(path.path(), std::ios::binary);
  file.write(static_cast<const char*>(tensor.data.get()), std::ssize(tensor.bytes()));
  file.close();
  if (!file) fail_scratch(std::generic_category().message(errno));
  return path;
}

bool may_stay_in_memory(size_t bytes) {
  return bytes < kLeastStowedBytes || stowage().bytes_kept + bytes <= kMostBytesKept;
}

Tensor stowed(Tensor weight) {
  const size_t size = byte_size(weight);
  if (size < kLeastStowedBytes || derivation_of(weight)) return weight;
  if (!may_stay_in_memory(size)) {
    const std::shared_ptr<const StowedFile> file = move_to_file(weight);
    weight.data = {file, file->mapped.bytes.data()};
    return weight;
  }
  stowage().bytes_kept += size;
  weight.data = {weight.data.get(),
                 [owner = weight.data, size](const void*) { stowage().bytes_kept -= size; }};
  return weight;
}

void release_stowed_pages() {
  const std::scoped_lock lock(stowage().mutex);
  std::erase_if(stowage().files, [](const std::weak_ptr<const StowedFile>& entry) {
    const std::shared_ptr<const StowedFile> file = entry.lock();
    if (file) platform::release_pages(file->mapped.bytes.data(), file->mapped.bytes.size());
    return !file;
  });
}

}  // namespace onnxq

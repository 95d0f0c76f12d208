// Knowing a model by its bytes, and keeping a copy while its file is sure to exist.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <memory>

#include "tap/shared.h"

namespace onnxq::tap {
namespace fs = std::filesystem;
namespace {

struct Content {
  std::shared_ptr<void> mapping;
  Bytes bytes;
};

/// Empty unless it is a regular file. Reading a pipe would take the model from the program.
Content map_content(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const auto size = static_cast<size_t>(status.st_size);
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  ::close(file);
  if (address == MAP_FAILED) return {};
  return {{address, [size](void* mapped) { ::munmap(mapped, size); }},
          {static_cast<const char*>(address), size}};
}

/// The files of external data, by the names that the model gives them. Protobuf must not be loaded
/// into a program that may have its own, so this looks for the bytes of a `location` entry.
std::map<std::string, Content> external_data(Bytes model, const fs::path& folder) {
  constexpr std::string_view kEntry = "\x0a\x08location\x12";
  std::map<std::string, Content> files;
  std::string_view rest(model.data(), model.size());
  while (const void* found = ::memmem(rest.data(), rest.size(), kEntry.data(), kEntry.size())) {
    rest.remove_prefix(static_cast<const char*>(found) - rest.data() + kEntry.size());
    if (rest.size() < 2) break;
    // The length takes a second byte from 128 on.
    const auto byte = [&](size_t i) { return static_cast<size_t>(static_cast<uint8_t>(rest[i])); };
    const std::string name(byte(0) < 128 ? rest.substr(1, byte(0))
                                         : rest.substr(2, byte(0) - 128 + 128 * byte(1)));
    const fs::path inner = fs::path(name).lexically_normal();
    if (files.contains(name) || inner.empty() || inner.is_absolute() || *inner.begin() == "..")
      continue;
    if (Content content = map_content(folder / inner); content.mapping) files[name] = content;
  }
  return files;
}

/// The model's number, and whether it is new.
std::pair<int64_t, bool> enter(Ledger& ledger, uint64_t digest, const fs::path& source) {
  const Lock lock(ledger);
  for (size_t i = 0; i < ledger.model_count; ++i) {
    if (ledger.models[i].digest == digest) return {i, false};
  }
  if (ledger.model_count == kMostModels)
    throw std::runtime_error("only the first " + std::to_string(kMostModels) + " models were seen");
  ModelEntry& entry = ledger.models[ledger.model_count];
  entry.digest = digest;
  entry.source.set(source.native());
  return {ledger.model_count++, true};
}

void store(const fs::path& path, Bytes content) {
  fs::create_directories(path.parent_path());
  write_file(path, {&content, 1});
}

}  // namespace

int64_t onnxq_tap_model(const char* path, const void* bytes, uint64_t size) {
  int64_t model = -1;
  with_ledger(-1, [&](Ledger& ledger) {
    const uint64_t start = now();
    const fs::path source = path ? fs::absolute(path) : fs::path();
    const Content content =
        path ? map_content(source) : Content{.bytes = {static_cast<const char*>(bytes), size}};
    if (content.bytes.empty()) return;
    std::map<std::string, Content> files;
    if (path) files = external_data(content.bytes, source.parent_path());
    boost::hash2::xxhash_64 digest;
    digest.update(content.bytes.data(), content.bytes.size());
    for (const auto& [name, file] : files) digest.update(file.bytes.data(), file.bytes.size());

    const auto [number, is_new] = enter(ledger, digest.result(), source);
    model = number;
    if (!is_new || ledger.folder.empty()) return;
    with_ledger(model, [&](Ledger& /*same*/) {
      const fs::path folder = model_folder(ledger, model);
      store(folder / (path ? source.filename() : kUnnamedModel), content.bytes);
      for (const auto& [name, file] : files) store(folder / name, file.bytes);
      const Lock lock(ledger);
      ledger.models[model].is_stored = true;
      ledger.storing_nanoseconds += now() - start;
    });
  });
  return model;
}

const char* onnxq_tap_replacement(int64_t model) {
  const Ledger* ledger = open_ledger();
  if (!ledger || model < 0 || ledger->models[model].replacement.empty()) return nullptr;
  return ledger->models[model].replacement.c_str();
}

void onnxq_tap_swapped(int64_t model) {
  with_ledger(model, [&](Ledger& ledger) {
    const Lock lock(ledger);
    ++ledger.models[model].swapped_sessions;
  });
}

}  // namespace onnxq::tap

#include "data/arrays.h"

#include "core/files.h"
#include "data/fit.h"
#include "data/npz.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

/// Told by content, since numpy.savez writes an archive to any file that is already open.
bool is_archive(const MappedFile& file) {
  return file.bytes.size() >= 2 && file.bytes[0] == std::byte{'P'} &&
         file.bytes[1] == std::byte{'K'};
}

Sample read_array_file(const fs::path& path, const InputSpecs& inputs) {
  const MappedFile file = map_file(path);
  if (!is_archive(file)) return {{"", parse_npy(file.bytes)}};
  const NpzArchive archive(file.bytes);
  Sample sample;
  for (size_t i = 0; i < archive.names().size(); ++i) {
    const std::string& name = archive.names()[i];
    const auto read = [&] { return archive.read(i); };
    sample.push_back(
        {name, is_wanted(name, inputs) ? blaming("array " + quote(name), read) : Tensor{}});
  }
  return sample;
}

}  // namespace

Reader read_array_files(const std::vector<fs::path>& files, const InputSpecs& inputs) {
  return {files.size(), [files, inputs](size_t i) { return read_array_file(files[i], inputs); },
          [files](size_t i) { return files[i].string(); }};
}

}  // namespace onnxq

#include "data/spool.h"

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>
#include <vector>

#include "platform/platform.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

File open_file(const fs::path& path, const char* mode) {
  return {platform::open_c_file(path, mode), [](std::FILE* file) { return std::fclose(file); }};
}

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

SourceFile spool(const fs::path& shown, const std::function<void(const ByteSink&)>& produce) {
  const TemporaryPath folder = TemporaryPath::folder();
  const fs::path path = folder.path() / "samples";
  const auto require = [](bool succeeded) {
    if (!succeeded) fail_scratch(last_error());
  };
  const File file = open_file(path, "wb");
  require(file != nullptr);
  produce([&](Bytes bytes) {
    require(std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size());
  });
  require(std::fflush(file.get()) == 0);
  return {shown, path, folder};
}

void read_blocks(const fs::path& path, const ByteSink& sink) {
  const File file = open_file(path, "rb");
  std::vector<std::byte> block(size_t{1} << 18);
  while (file && !std::feof(file.get()) && !std::ferror(file.get())) {
    const size_t count = std::fread(block.data(), 1, block.size(), file.get());
    if (count > 0) sink(std::span(block).first(count));
  }
  if (!file || std::ferror(file.get())) fail("cannot read the file: {}", last_error());
}

}  // namespace onnxq

#include "core/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <random>
#include <set>
#include <system_error>
#include <utility>

#include "core/text.h"
#include "onnxq/process.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

struct Temporaries {
  std::recursive_mutex mutex;
  std::set<fs::path> paths;
};

Temporaries& temporaries() {
  static Temporaries instance;
  return instance;
}

std::string system_message(int error) { return std::generic_category().message(error); }

std::string unique_name() {
  std::random_device random;
  return fmt::format("onnxq-{:08x}{:08x}", random(), random());
}

}  // namespace

void abandon_temporaries() {
  temporaries().mutex.lock();  // Never released: the process is exiting.
  std::error_code ignored;
  for (const fs::path& path : temporaries().paths) fs::remove_all(path, ignored);
}

MappedFile map_file(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) {
    fail("cannot read {}: {}; check the path", quote_path(path), system_message(errno));
  }
  if (!S_ISREG(status.st_mode)) fail("{} is not a regular file; give a file", quote_path(path));
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* address =
      descriptor < 0 ? MAP_FAILED : ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int error = errno;
  if (descriptor >= 0) ::close(descriptor);
  if (address == MAP_FAILED) fail("cannot read {}: {}", quote_path(path), system_message(error));
  return {std::shared_ptr<void>(address, [size](void* mapped) { ::munmap(mapped, size); }),
          {static_cast<const std::byte*>(address), size}};
}

TemporaryPath::TemporaryPath(const fs::path& path)
    : path_(new fs::path(path), [](const fs::path* owned) {
        const std::scoped_lock lock(temporaries().mutex);
        std::error_code ignored;
        fs::remove_all(*owned, ignored);
        temporaries().paths.erase(*owned);
        delete owned;
      }) {
  const std::scoped_lock lock(temporaries().mutex);
  temporaries().paths.insert(path);
}

TemporaryPath TemporaryPath::folder() {
  const std::scoped_lock lock(temporaries().mutex);
  std::error_code error;
  const fs::path parent = fs::temp_directory_path(error);
  TemporaryPath result(parent / unique_name());
  if (error || ::mkdir(result.path().c_str(), S_IRWXU) != 0) {
    fail("cannot create a temporary folder: {}; set TMPDIR to a writable folder",
         error ? error.message() : system_message(errno));
  }
  return result;
}

TemporaryPath TemporaryPath::beside(const fs::path& path) {
  return TemporaryPath(path.parent_path() / ("." + unique_name() + ".tmp"));
}

PendingFile::PendingFile(const fs::path& destination)
    : shown_(destination), destination_(destination) {
  std::error_code error;
  const fs::file_status status = fs::status(destination, error);
  if (fs::is_directory(status) || !destination.has_filename()) {
    fail("cannot write {}: it is a folder; give a file name", quote_path(destination));
  }
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    descriptor_ = ::open(destination.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) fail_with(errno);
    return;
  }
  destination_ = fs::weakly_canonical(fs::absolute(destination), error);  // Through a link.
  if (!error) fs::create_directories(destination_.parent_path(), error);
  if (error) fail_with(error.value());
  const std::scoped_lock lock(temporaries().mutex);
  temporary_ = TemporaryPath::beside(destination_);
  descriptor_ = ::open(temporary_->path().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_with(errno);
  if (fs::exists(status)) fs::permissions(temporary_->path(), status.permissions(), error);
}

PendingFile::~PendingFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void PendingFile::write(std::span<const std::byte> bytes) {
  constexpr size_t kLargestWrite = size_t{1} << 30;  // macOS refuses 2 GB at once.
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), std::min(bytes.size(), kLargestWrite));
    if (count < 0 && errno != EINTR) fail_with(errno);
    if (count > 0) bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

void PendingFile::finish() {
  if (descriptor_ < 0) return;
  if (temporary_ && ::fsync(descriptor_) != 0 && errno != EINVAL) fail_with(errno);
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_with(errno);
}

void PendingFile::commit() {
  finish();
  if (!temporary_) return;
  const std::scoped_lock lock(temporaries().mutex);
  if (::rename(temporary_->path().c_str(), destination_.c_str()) != 0) fail_with(errno);
  temporary_.reset();
}

void PendingFile::fail_with(int error) const {
  const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  fail("cannot write {}: {}; {}", quote_path(shown_), system_message(error),
       full ? "free some space or write elsewhere" : "choose a place that you can write to");
}

}  // namespace onnxq

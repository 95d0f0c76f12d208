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

/// If a standard descriptor is closed, a new file takes its number and gets whatever is printed.
int open_for_writing(const fs::path& path, int flags) {
  const int opened = ::open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666);
  if (opened < 0 || opened > STDERR_FILENO) return opened;
  const int moved = ::fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  ::close(opened);
  return moved;
}

std::optional<int> standard_descriptor_of(const fs::path& path) {
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    if (is_open_as(path, descriptor)) return descriptor;
  }
  return std::nullopt;
}

/// The superuser may write anywhere, but a file without write permission was protected on purpose.
bool is_read_only(const fs::path& path, fs::file_status status) {
  using enum fs::perms;
  return (status.permissions() & (owner_write | group_write | others_write)) == none ||
         ::access(path.c_str(), W_OK) != 0;
}

}  // namespace

void abandon_temporaries() {
  temporaries().mutex.lock();  // Never released: the process is exiting.
  for (const fs::path& path : temporaries().paths) {
    // Other threads may still be adding files to a folder. Under a new name, they cannot.
    const fs::path hidden = path.native() + ".abandoned";
    std::error_code error;
    fs::rename(path, hidden, error);
    const fs::path& doomed = error ? path : hidden;
    constexpr int kAttempts = 100;  // One file per thread may have been on its way.
    for (int i = 0; i < kAttempts && fs::exists(doomed, error); ++i) fs::remove_all(doomed, error);
  }
}

std::unique_lock<std::recursive_mutex> defer_interrupts() {
  return std::unique_lock(temporaries().mutex);
}

bool is_open_as(const fs::path& path, int descriptor) {
  struct stat named{};
  struct stat opened{};
  return ::stat(path.c_str(), &named) == 0 && ::fstat(descriptor, &opened) == 0 &&
         named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || standard_descriptor_of(path);
}

fs::path real_path(const fs::path& path) {
  constexpr int kMostLinks = 40;  // As in Linux; a loop of links fails when it is opened.
  std::error_code error;
  fs::path current = fs::absolute(path, error);
  for (int i = 0; i < kMostLinks && fs::is_symlink(current, error); ++i)
    current = current.parent_path() / fs::read_symlink(current, error);
  const fs::path resolved = fs::weakly_canonical(current, error);
  return error ? current : resolved;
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

TemporaryPath TemporaryPath::folder_in(const fs::path& parent) {
  const std::scoped_lock lock(temporaries().mutex);
  const TemporaryPath result = beside(parent / "");
  std::error_code error;
  fs::create_directories(result.path(), error);
  if (error) {
    fail("cannot write to {}: {}; choose a place that you can write to", quote_path(parent),
         error.message());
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
  if (is_stream(destination)) {
    open_stream();
    return;
  }
  if (fs::exists(status) && is_read_only(destination, status)) {
    fail("cannot write {}: it is read-only; make it writable, or choose another name",
         quote_path(destination));
  }
  destination_ = real_path(destination);
  if (fs::is_symlink(destination_, error)) fail_with(ELOOP);
  fs::create_directories(destination_.parent_path(), error);
  if (error) fail_with(error.value());
  const std::scoped_lock lock(temporaries().mutex);
  temporary_ = TemporaryPath::beside(destination_);
  descriptor_ = open_for_writing(temporary_->path(), O_CREAT | O_EXCL);
  if (descriptor_ < 0) fail_with(errno);
  if (fs::exists(status)) fs::permissions(temporary_->path(), status.permissions(), error);
}

/// What a stream has been given cannot be taken back, so its bytes wait in a temporary file.
void PendingFile::open_stream() {
  temporary_ = TemporaryPath::folder();
  // Opening standard output anew would lose its position, and so overwrite a file given with >>.
  const std::optional<int> standard = standard_descriptor_of(destination_);
  stream_ = standard ? ::fcntl(*standard, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)
                     : open_for_writing(destination_, 0);
  if (stream_ < 0) fail_with(errno);
  destination_ = temporary_->path() / "stream";
  descriptor_ = open_for_writing(destination_, O_CREAT | O_EXCL);
  if (descriptor_ >= 0) return;
  const int error = errno;
  ::close(stream_);
  fail_with(error);
}

PendingFile::~PendingFile() {
  for (const int descriptor : {descriptor_, stream_}) {
    if (descriptor >= 0) ::close(descriptor);
  }
}

void PendingFile::write(std::span<const std::byte> bytes) { write_to(descriptor_, bytes); }

void PendingFile::write_to(int descriptor, std::span<const std::byte> bytes) const {
  constexpr size_t kLargestWrite = size_t{1} << 30;  // macOS refuses 2 GB at once.
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), std::min(bytes.size(), kLargestWrite));
    if (count < 0 && errno != EINTR) fail_with(errno);
    if (count > 0) bytes = bytes.subspan(static_cast<size_t>(count));
  }
}

void PendingFile::finish() {
  if (descriptor_ < 0) return;
  if (stream_ < 0 && ::fsync(descriptor_) != 0 && errno != EINVAL) fail_with(errno);
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_with(errno);
}

void PendingFile::commit() {
  finish();
  if (!temporary_) return;
  if (stream_ >= 0) {
    write_to(stream_, map_file(destination_).bytes);
  } else {
    const std::scoped_lock lock(temporaries().mutex);
    if (::rename(temporary_->path().c_str(), destination_.c_str()) != 0) fail_with(errno);
  }
  temporary_.reset();
}

void commit_together(const std::vector<PendingFile*>& files) {
  for (PendingFile* file : files) file->finish();
  // A stream may fail or block, so streams go first, while the other files can still be given up.
  for (PendingFile* file : files) {
    if (file->goes_to_stream()) file->commit();
  }
  const auto uninterrupted = defer_interrupts();
  for (PendingFile* file : files) file->commit();
}

void PendingFile::fail_with(int error) const {
  const bool full = error == ENOSPC || error == EDQUOT || error == EFBIG;
  fail("cannot write {}: {}; {}", quote_path(shown_), system_message(error),
       full ? "free some space or write elsewhere" : "choose a place that you can write to");
}

}  // namespace onnxq

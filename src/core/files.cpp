#include "core/files.h"

#include <atomic>
#include <mutex>
#include <random>
#include <set>
#include <system_error>
#include <tuple>
#include <utility>

#include "core/text.h"
#include "onnxq/process.h"
#include "platform/platform.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

struct Temporaries {
  std::recursive_mutex mutex;
  std::set<fs::path> paths;
  /// Those of `paths` that are given up, but still there: Windows cannot remove a mapped file.
  std::vector<fs::path> lingering;
  std::atomic<bool> any_lingers;
};

Temporaries& temporaries() {
  static auto& instance = *new Temporaries;  // A signal may come while the process exits.
  return instance;
}

void remove_lingering() {
  const std::scoped_lock lock(temporaries().mutex);
  std::erase_if(temporaries().lingering, [](const fs::path& path) {
    std::error_code error;
    fs::remove_all(path, error);
    if (!error) temporaries().paths.erase(path);
    return !error;
  });
  temporaries().any_lingers = !temporaries().lingering.empty();
}

std::string unique_name() {
  std::random_device random;
  return fmt::format("onnxq-{:08x}{:08x}", random(), random());
}

std::optional<int> standard_descriptor_of(const fs::path& path) {
  for (const int descriptor : {platform::kStandardOutput, platform::kStandardError}) {
    if (is_open_as(path, descriptor)) return descriptor;
  }
  return std::nullopt;
}

/// The superuser may write anywhere, but a file without write permission was protected on purpose.
bool is_read_only(const fs::path& path, fs::file_status status) {
  using enum fs::perms;
  return (status.permissions() & (owner_write | group_write | others_write)) == none ||
         !platform::may_write(path);
}

/// Whether `file` lies in a folder such as `TemporaryPath::folder` makes.
bool is_scratch(const fs::path& file) {
  std::error_code ignored;
  return file.parent_path().filename().string().starts_with("onnxq-") &&
         fs::equivalent(file.parent_path().parent_path(), platform::temporary_root(), ignored);
}

}  // namespace

void abandon_temporaries() {
  temporaries().mutex.lock();  // Never released: the process is exiting.
  platform::end_programs();
  for (const fs::path& path : temporaries().paths) {
    // Other threads may still be adding files to a folder. Under a new name, they cannot.
    const fs::path hidden = fs::path(path).concat(".abandoned");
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
  return platform::is_same_file(path, descriptor);
}

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  // On Windows, that is how the full name of a pipe or of a device such as `nul` starts.
  const bool is_device = fs::absolute(path, ignored).string().starts_with(R"(\\.\)");
  return is_device || fs::is_other(path, ignored) || standard_descriptor_of(path);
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

fs::path nearest_existing(fs::path path) {
  std::error_code ignored;
  while (!fs::exists(fs::symlink_status(path, ignored)) && path.has_relative_path())
    path = path.parent_path();
  return path;
}

void fail_scratch(std::string_view reason) {
  throw ScratchError(
      fmt::format("cannot write a working copy to {}: {}; set TMPDIR to a folder with more room",
                  quote_path(platform::temporary_root()), reason));
}

MappedFile map_file(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (error) fail("cannot read {}: {}; check the path", quote_path(path), error.message());
  if (!fs::is_regular_file(status)) fail("{} is not a regular file; give a file", quote_path(path));
  const auto size = static_cast<size_t>(fs::file_size(path, error));
  if (error) fail("cannot read {}: {}", quote_path(path), error.message());
  if (size == 0) return {};
  auto mapped = platform::map_for_reading(path, size);
  if (!mapped) fail("cannot read {}: {}", quote_path(path), mapped.error().message());
  const auto* bytes = static_cast<const std::byte*>(mapped->get());
  auto unmap = [mapping = std::move(*mapped)](const void*) mutable {
    mapping.reset();
    if (temporaries().any_lingers) remove_lingering();
  };
  return {std::shared_ptr<const void>(bytes, std::move(unmap)), {bytes, size}};
}

TemporaryPath::TemporaryPath(const fs::path& path)
    : path_(new fs::path(path), [](const fs::path* owned) {
        const std::scoped_lock lock(temporaries().mutex);
        temporaries().lingering.push_back(*owned);
        remove_lingering();
        delete owned;
      }) {
  const std::scoped_lock lock(temporaries().mutex);
  temporaries().paths.insert(path);
}

TemporaryPath TemporaryPath::folder() {
  const std::scoped_lock lock(temporaries().mutex);
  const fs::path parent = platform::temporary_root();
  TemporaryPath result(real_path(parent) / unique_name());
  if (const std::error_code error = platform::create_private_folder(result.path())) {
    throw ScratchError(
        fmt::format("cannot create a temporary folder in {}: {}; set TMPDIR to a writable folder",
                    quote_path(parent), error.message()));
  }
  return result;
}

TemporaryPath TemporaryPath::folder_in(const fs::path& parent) {
  const std::scoped_lock lock(temporaries().mutex);
  const TemporaryPath result = beside(nearest_existing(real_path(parent)) / "");
  std::error_code error;
  fs::create_directory(result.path(), error);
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
  if (fs::is_symlink(destination_, error))
    check(std::make_error_code(std::errc::too_many_symbolic_link_levels));
  writes_scratch_ = is_scratch(destination_);
  const std::scoped_lock lock(temporaries().mutex);
  // A run that fails must leave no new folder behind.
  temporary_ = TemporaryPath::beside(nearest_existing(destination_.parent_path()) / "");
  const auto created = platform::create_file(temporary_->path());
  if (!created) check(created.error());
  descriptor_ = *created;
  if (fs::exists(status)) fs::permissions(temporary_->path(), status.permissions(), error);
}

/// What a stream has been given cannot be taken back, so its bytes wait in a temporary file.
void PendingFile::open_stream() {
  temporary_ = TemporaryPath::folder();
  // Opening standard output anew would lose its position, and so overwrite a file given with >>.
  const std::optional<int> standard = standard_descriptor_of(destination_);
  const auto stream =
      standard ? platform::duplicate(*standard) : platform::open_stream(destination_);
  if (!stream) check(stream.error());
  destination_ = temporary_->path() / "stream";
  writes_scratch_ = true;
  const auto created = platform::create_file(destination_);
  if (!created) {
    std::ignore = platform::close(*stream);
    check(created.error());
  }
  stream_ = *stream;
  descriptor_ = *created;
}

PendingFile::~PendingFile() {
  for (const int descriptor : {descriptor_, stream_}) {
    if (descriptor >= 0) std::ignore = platform::close(descriptor);
  }
}

void PendingFile::write(std::span<const std::byte> bytes) {
  check(platform::write_all(descriptor_, bytes));
}

void PendingFile::finish() {
  if (descriptor_ < 0) return;
  if (stream_ < 0) check(platform::flush_to_disk(descriptor_));
  check(platform::close(std::exchange(descriptor_, -1)));
}

void PendingFile::commit() {
  finish();
  if (!temporary_) return;
  if (stream_ >= 0) {
    writes_scratch_ = false;
    check(platform::write_all(stream_, map_file(destination_).bytes));
  } else {
    const std::scoped_lock lock(temporaries().mutex);
    std::error_code error;
    fs::create_directories(destination_.parent_path(), error);
    if (!error) error = platform::replace(temporary_->path(), destination_);
    check(error);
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

void PendingFile::check(std::error_code error) const {
  if (!error) return;
  if (writes_scratch_ && platform::is_lack_of_space(error)) fail_scratch(error.message());
  fail("cannot write {}: {}; {}", quote_path(shown_), error.message(),
       platform::is_lack_of_space(error) ? "free some space or write elsewhere"
                                         : "choose a place that you can write to");
}

}  // namespace onnxq

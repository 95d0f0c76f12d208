#include "data/npz.h"

#include <zip.h>

#include <deque>
#include <tuple>
#include <utility>

#include "data/limits.h"
#include "data/reader.h"

namespace onnxq {
namespace {

constexpr std::string_view kExtension = ".npy";

[[noreturn]] void fail_archive(std::string_view reason) {
  fail("cannot read it as .npz ({}); save it again with numpy.savez", reason);
}

std::shared_ptr<zip> open_archive(zip_source_t* source) {
  zip_error_t error;
  zip_error_init(&error);
  zip* archive = zip_open_from_source(source, ZIP_RDONLY, &error);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (!archive) {
    zip_source_free(source);
    fail_archive(reason);
  }
  return {archive, zip_discard};
}

/// One member of an archive, inflated as it is read.
class Member {
 public:
  Member(zip* archive, uint64_t position) : file_(zip_fopen_index(archive, position, 0)) {
    if (!file_) fail_archive(zip_strerror(archive));
  }

  void read(std::span<std::byte> bytes) {
    if (read_some(bytes) != bytes.size()) fail_archive("an array is cut short");
  }

  /// Reading past the last byte is what makes libzip compare the checksum.
  void expect_end() {
    std::byte extra{};
    if (read_some({&extra, 1}) != 0) fail_archive("an array is longer than its stated size");
  }

 private:
  struct Close {
    void operator()(zip_file_t* file) const { zip_fclose(file); }
  };

  size_t read_some(std::span<std::byte> bytes) {
    const zip_int64_t count = zip_fread(file_.get(), bytes.data(), bytes.size());
    if (count < 0) fail_archive(zip_file_strerror(file_.get()));
    return static_cast<size_t>(count);
  }

  std::unique_ptr<zip_file_t, Close> file_;
};

}  // namespace

NpzArchive::NpzArchive(std::span<const std::byte> file)
    : NpzArchive(open_archive(zip_source_buffer_create(file.data(), file.size(), 0, nullptr))) {}

NpzArchive::NpzArchive(const std::filesystem::path& path)
    : NpzArchive(open_archive(
          zip_source_file_create(path.string().c_str(), 0, ZIP_LENGTH_TO_END, nullptr))) {}

NpzArchive::NpzArchive(std::shared_ptr<zip> archive) : archive_(std::move(archive)) {
  const zip_int64_t count = zip_get_num_entries(archive_.get(), 0);
  for (zip_int64_t position = 0; position < count; ++position) {
    zip_stat_t status;
    if (zip_stat_index(archive_.get(), position, 0, &status) != 0) {
      fail_archive(zip_strerror(archive_.get()));
    }
    const std::string_view name = status.name;
    if (!name.ends_with(kExtension)) continue;
    names_.emplace_back(name.substr(0, name.size() - kExtension.size()));
    entries_.push_back({status.index, status.size});
  }
  if (names_.empty()) fail_archive("it holds no array");
}

NpyHeader NpzArchive::header(size_t index) const {
  const auto [position, size] = entries_[index];
  std::vector<std::byte> start(std::min<uint64_t>(size, kMostNpyHeaderBytes));
  Member(archive_.get(), position).read(start);
  return parse_npy_header(start, size);
}

Tensor NpzArchive::read(size_t index) const {
  const NpyHeader array = header(index);
  check_tensor_size(array.type, array.shape);
  const auto [position, size] = entries_[index];
  if (array.type == DataType::string)
    check_tensor_size(DataType::uint8, {static_cast<int64_t>(size - array.data_offset)});
  const TensorBuffer file = allocate_tensor(DataType::uint8, {static_cast<int64_t>(size)});
  Member member(archive_.get(), position);
  member.read(file.bytes);
  member.expect_end();
  return parse_npy(file.bytes);
}

void NpzArchive::extract(size_t index,
                         const std::function<void(std::span<const std::byte>)>& sink) const {
  const auto [position, size] = entries_[index];
  Member member(archive_.get(), position);
  std::vector<std::byte> buffer(size_t{1} << 20);
  for (uint64_t done = 0; done < size; done += buffer.size()) {
    const std::span piece = std::span(buffer).first(std::min<uint64_t>(buffer.size(), size - done));
    member.read(piece);
    sink(piece);
  }
  member.expect_end();
}

std::string format_npz(const Sample& sample) {
  const auto require = [](bool succeeded) {
    if (!succeeded) fail("cannot build an .npz file in memory");
  };
  const std::shared_ptr<zip_source_t> target(zip_source_buffer_create(nullptr, 0, 0, nullptr),
                                             zip_source_free);
  std::unique_ptr<zip, void (*)(zip*)> archive(
      zip_open_from_source(target.get(), ZIP_TRUNCATE, nullptr), zip_discard);
  require(archive != nullptr);
  zip_source_keep(target.get());  // The archive has taken over the first reference.

  std::deque<std::string> members;  // libzip reads them only when the archive is closed.
  for (const auto& [name, tensor] : sample) {
    const std::string& bytes = members.emplace_back(format_npy(tensor));
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const std::string file_name = name + std::string(kExtension);
    const zip_int64_t index = zip_file_add(archive.get(), file_name.c_str(), source, 0);
    if (index < 0) zip_source_free(source);
    constexpr uint16_t kFirstDay = 1 << 5 | 1;  // 1980-01-01: equal samples give equal files.
    require(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
            zip_file_set_dostime(archive.get(), index, 0, kFirstDay, 0) == 0);
  }
  require(zip_close(archive.get()) == 0);
  std::ignore = archive.release();

  zip_stat_t status;
  require(zip_source_stat(target.get(), &status) == 0 && zip_source_open(target.get()) == 0);
  std::string file(status.size, '\0');
  require(std::cmp_equal(zip_source_read(target.get(), file.data(), file.size()), file.size()));
  return file;
}

}  // namespace onnxq

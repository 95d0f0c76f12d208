#include "data/reader.h"

#include "data/limits.h"

namespace onnxq {
namespace {

class ReaderSource final : public SampleSource {
 public:
  explicit ReaderSource(Reader reader) : reader_(std::move(reader)) {}
  size_t size() const override { return reader_.size; }
  Sample load(size_t index) const override { return reader_.load(index); }
  std::string describe(size_t index) const override { return reader_.describe(index); }

 private:
  Reader reader_;
};

}  // namespace

Samples as_samples(Reader reader) { return std::make_shared<ReaderSource>(std::move(reader)); }

Reader blaming_samples(Reader reader) {
  reader.load = [inner = reader](size_t index) {
    return blaming(quote(inner.describe(index)), [&] { return inner.load(index); });
  };
  return reader;
}

Reader read_files(std::vector<std::filesystem::path> files,
                  std::function<Sample(const std::filesystem::path&)> read) {
  const auto paths = std::make_shared<const decltype(files)>(std::move(files));
  return blaming_samples({paths->size(),
                          [paths, read = std::move(read)](size_t i) { return read((*paths)[i]); },
                          [paths](size_t i) { return (*paths)[i].string(); }});
}

void note(const Monitor& monitor, std::string_view message) {
  if (monitor.note) monitor.note(message);
}

void warn(const Monitor& monitor, std::string_view message) {
  if (monitor.warning) monitor.warning(message);
}

void check_tensor_size(DataType type, const Shape& shape) {
  const std::optional<size_t> count = checked_size(shape);
  const size_t width = type == DataType::string ? sizeof(std::string) : byte_size(type, 1);
  if (!count || width * *count > kMostTensorBytes) {
    fail("a {} tensor of shape {} is over the limit of {} for one sample; use smaller samples",
         type_name(type), format_shape(shape), format_bytes(kMostTensorBytes));
  }
}

}  // namespace onnxq

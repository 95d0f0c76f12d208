#include <bit>
#include <charconv>
#include <cstring>

#include "core/spill.h"
#include "core/text.h"
#include "graph/proto.h"

namespace onnxq {
namespace fs = std::filesystem;
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores tensors little-endian");

[[noreturn]] void fail_size(const onnx::TensorProto& proto, const Tensor& tensor, size_t bytes) {
  fail("tensor {}: {} {} takes {} bytes, but {} are stored; export the model again",
       quote(proto.name()), type_name(tensor.type), format_shape(tensor.shape),
       tensor.bytes().size(), bytes);
}

/// The typed fields hold each element (or packed byte) in a word that may be wider than it.
template <class Field>
Tensor from_typed_field(const onnx::TensorProto& proto, const Tensor& empty, const Field& field) {
  const size_t element_bytes = (bit_width(empty.type) + 7) / 8;
  const size_t step = std::min(element_bytes, sizeof(typename Field::value_type));
  const size_t stored = step * field.size();
  if (stored != empty.bytes().size()) fail_size(proto, empty, stored);
  TensorBuffer buffer = allocate_tensor(empty.type, empty.shape);
  for (int i = 0; i < field.size(); ++i) std::memcpy(&buffer.bytes[i * step], &field[i], step);
  return std::move(buffer.tensor);
}

/// The weights of a downloaded model must not be a way to copy other files into the output.
fs::path resolve_location(const onnx::TensorProto& proto, const fs::path& folder,
                          const std::string& location) {
  const fs::path relative = fs::path(location).lexically_normal();
  std::error_code error;
  const fs::path base = fs::weakly_canonical(folder, error);
  fs::path target = fs::weakly_canonical(folder / relative, error);
  // The Hugging Face cache links each file of a snapshot into a sibling folder of blobs.
  const auto snapshots = std::ranges::find(base, "snapshots");
  fs::path blobs;
  for (auto part = base.begin(); part != snapshots; ++part) blobs /= *part;
  const bool is_blob = snapshots != base.end() && target.parent_path() == blobs / "blobs";
  const bool inside = std::ranges::mismatch(base, target).in1 == base.end();
  if (location.empty() || relative.is_absolute() || !(inside || is_blob)) {
    fail(
        "tensor {}: its external data {} lies outside the model's folder; copy the file beside "
        "the model and refer to it by a relative path",
        quote(proto.name()), quote(location));
  }
  if (!fs::exists(target, error)) {
    fail("tensor {}: its external data file {} is missing; copy it along with the model",
         quote(proto.name()), quote_path(folder / relative));
  }
  return target;
}

Tensor from_external_file(const onnx::TensorProto& proto, Tensor tensor, ExternalFiles& files) {
  const size_t size = tensor.bytes().size();
  std::string location;
  uint64_t offset = 0;
  uint64_t length = size;
  for (const auto& entry : proto.external_data()) {
    const std::string& text = entry.value();
    if (entry.key() == "location") location = text;
    if (entry.key() != "offset" && entry.key() != "length") continue;
    const char* end = text.data() + text.size();
    const auto parsed =
        std::from_chars(text.data(), end, entry.key() == "offset" ? offset : length);
    if (parsed.ec != std::errc{} || parsed.ptr != end) {
      fail("tensor {}: its external {} {} is not a byte count; export the model again",
           quote(proto.name()), entry.key(), quote(text));
    }
  }
  if (length != size && length != 0) fail_size(proto, tensor, length);
  if (!files.mapped.contains(location)) {
    files.mapped[location] = map_file(resolve_location(proto, files.folder, location));
  }
  const MappedFile& file = files.mapped[location];
  if (offset > file.bytes.size() || size > file.bytes.size() - offset) {
    fail("tensor {}: needs {} bytes at offset {} of {}, which has only {}; copy that file again",
         quote(proto.name()), size, offset, quote(location), file.bytes.size());
  }
  const std::span<const std::byte> bytes = file.bytes.subspan(offset, size);
  const bool aligned = offset % byte_size(tensor.type, 1) == 0;
  if (!aligned || size == 0) return copy_tensor(tensor.type, tensor.shape, bytes);
  tensor.data = {file.owner, bytes.data()};
  return tensor;
}

}  // namespace

Tensor take_tensor(onnx::TensorProto& proto, ExternalFiles& files) {
  Tensor tensor{static_cast<DataType>(proto.data_type()),
                {proto.dims().begin(), proto.dims().end()}};
  if (bit_width(tensor.type) == 0 || !checked_size(tensor.shape)) {
    fail("tensor {}: {} {} is not a valid numeric tensor; export the model again",
         quote(proto.name()), type_name(tensor.type), format_shape(tensor.shape));
  }
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    return from_external_file(proto, std::move(tensor), files);
  }
  if (proto.has_raw_data()) {
    const auto raw = std::make_shared<const std::string>(std::move(*proto.mutable_raw_data()));
    if (raw->size() != tensor.bytes().size()) fail_size(proto, tensor, raw->size());
    // A short string keeps its characters inside itself, at no particular alignment.
    if (raw->size() < sizeof(std::string)) {
      return copy_tensor(tensor.type, tensor.shape, std::as_bytes(std::span(*raw)));
    }
    tensor.data = {raw, raw->data()};
    return stowed(std::move(tensor));
  }
  switch (proto.data_type()) {
    case onnx::TensorProto::FLOAT:
    case onnx::TensorProto::COMPLEX64: return from_typed_field(proto, tensor, proto.float_data());
    case onnx::TensorProto::DOUBLE:
    case onnx::TensorProto::COMPLEX128: return from_typed_field(proto, tensor, proto.double_data());
    case onnx::TensorProto::INT64: return from_typed_field(proto, tensor, proto.int64_data());
    case onnx::TensorProto::UINT32:
    case onnx::TensorProto::UINT64: return from_typed_field(proto, tensor, proto.uint64_data());
    default: return from_typed_field(proto, tensor, proto.int32_data());
  }
}

}  // namespace onnxq

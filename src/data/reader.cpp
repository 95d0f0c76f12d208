#include "data/reader.h"

#include "data/limits.h"

namespace onnxq {

Sample load_or_blame(const Reader& reader, size_t index) {
  return blaming(quote(reader.describe(index)), [&] { return reader.load(index); });
}

void check_tensor_size(DataType type, const Shape& shape) {
  const std::optional<size_t> count = checked_size(shape);
  if (!count || byte_size(type, *count) > kMostTensorBytes) {
    fail("a {} tensor of shape {} is over the limit of {} for one sample; use smaller samples",
         type_name(type), format_shape(shape), format_bytes(kMostTensorBytes));
  }
}

}  // namespace onnxq

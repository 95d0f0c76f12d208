// Making, describing and converting tensors.
#pragma once

#include <optional>
#include <string>

#include "onnxq/tensor.h"

namespace onnxq {

/// Bits per element; 0 for strings and unknown types.
int bit_width(DataType type);
std::string type_name(DataType type);
bool is_floating(DataType type);
/// Booleans, and the integers and floats of whole bytes that `convert` handles.
bool is_numeric(DataType type);

/// "[1,3,?,?]": negative sizes are unknown.
std::string format_shape(const Shape& shape);
/// The product of the sizes; nothing if one is negative or the product is beyond any memory.
std::optional<size_t> checked_size(const Shape& shape);
size_t byte_size(DataType type, size_t count);
inline size_t byte_size(const Tensor& tensor) { return byte_size(tensor.type, tensor.size()); }

/// Kernels may sum in another order at another alignment, so every tensor that is fed has this one.
constexpr size_t kTensorAlignment = 64;

/// A new tensor, and the only handle through which its elements can be written.
struct TensorBuffer {
  Tensor tensor;
  std::span<std::byte> bytes;

  template <class T>
  std::span<T> values() const {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};
TensorBuffer allocate_tensor(DataType type, Shape shape);
/// `bytes` must have the size that the type and shape call for.
Tensor copy_tensor(DataType type, Shape shape, std::span<const std::byte> bytes);

template <class T>
Tensor make_scalar(T value) {
  return make_tensor<T>({}, {value});
}

template <class T>
Tensor make_vector(std::vector<T> values) {
  const auto size = static_cast<int64_t>(values.size());
  return make_tensor({size}, std::move(values));
}

/// A copy that keeps nothing else alive, such as the session that wrote the tensor.
Tensor detached_copy(const Tensor& tensor);

/// Whether the two have one type and shape, and the same bits or text.
bool is_identical(const Tensor& a, const Tensor& b);

/// For elements of whole bytes.
bool is_transpose_of(const Tensor& a, const Tensor& b);

/// A copy of `count` positions of an axis. For elements of whole bytes.
Tensor sliced(const Tensor& tensor, int axis, size_t first, size_t count);

Tensor reshaped(const Tensor& tensor, Shape shape);

/// With its last two axes swapped.
Tensor transposed(const Tensor& tensor);

/// Converts between numeric types. Floats round to the nearest; a value that an integer or boolean
/// type cannot hold exactly is an error.
Tensor convert(const Tensor& tensor, DataType type);

constexpr int kLargestFloat8 = 448;

/// With ties to even, and no larger in magnitude than `kLargestFloat8`.
float nearest_float8(float value);

/// A tensor seen as [outer, channels, inner] around one axis.
struct AxisLayout {
  size_t outer = 1;
  size_t channels = 1;
  size_t inner = 1;
};
/// Without an axis, the whole tensor is one channel. A negative axis counts from the end.
AxisLayout layout_around(const Shape& shape, std::optional<int> axis);

}  // namespace onnxq

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace onnxq {

/// Element types, numbered as in ONNX's `TensorProto.DataType`. A model may hold later ones too.
enum class DataType : int {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
  float8 = 17,  ///< E4M3FN: four bits of exponent, three of mantissa, and no infinity.
  uint4 = 21,
  int4 = 22,
};

using Shape = std::vector<int64_t>;

template <class T>
constexpr DataType data_type_of() {
  if constexpr (std::is_same_v<T, float>) return DataType::float32;
  if constexpr (std::is_same_v<T, double>) return DataType::float64;
  if constexpr (std::is_same_v<T, int8_t>) return DataType::int8;
  if constexpr (std::is_same_v<T, uint8_t>) return DataType::uint8;
  if constexpr (std::is_same_v<T, int16_t>) return DataType::int16;
  if constexpr (std::is_same_v<T, uint16_t>) return DataType::uint16;
  if constexpr (std::is_same_v<T, int32_t>) return DataType::int32;
  if constexpr (std::is_same_v<T, uint32_t>) return DataType::uint32;
  if constexpr (std::is_same_v<T, int64_t>) return DataType::int64;
  if constexpr (std::is_same_v<T, uint64_t>) return DataType::uint64;
  if constexpr (std::is_same_v<T, std::string>) return DataType::string;
  return DataType::undefined;
}

/// An immutable, row-major array. Copies share the elements. Strings are UTF-8 `std::string`s,
/// and have no `bytes`.
struct Tensor {
  DataType type = DataType::undefined;
  Shape shape;
  std::shared_ptr<const void> data;

  int rank() const { return static_cast<int>(shape.size()); }
  size_t size() const;
  std::span<const std::byte> bytes() const;

  /// The elements. Throws if they are not of type `T`.
  template <class T>
  std::span<const T> values() const {
    require_type(data_type_of<T>());
    return {reinterpret_cast<const T*>(bytes().data()), size()};
  }

 private:
  void require_type(DataType expected) const;
};

/// Wraps `values` without copying them. Throws if `shape` has another number of elements.
Tensor make_tensor(DataType type, Shape shape, std::shared_ptr<const void> data, size_t count);

template <class T>
Tensor make_tensor(Shape shape, std::vector<T> values) {
  const auto owner = std::make_shared<const std::vector<T>>(std::move(values));
  return make_tensor(data_type_of<T>(), std::move(shape), {owner, owner->data()}, owner->size());
}

}  // namespace onnxq

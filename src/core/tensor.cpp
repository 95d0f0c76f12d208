#include "core/tensor.h"

#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <new>
#include <utility>

#include "core/derived.h"
#include "core/text.h"

namespace onnxq {
namespace {

struct TypeRow {
  std::string_view name;
  int bits;
};

// Indexed by ONNX's number for the type.
constexpr auto kTypes = std::to_array<TypeRow>({
    {"undefined", 0},      {"float32", 32},     {"uint8", 8},          {"int8", 8},
    {"uint16", 16},        {"int16", 16},       {"int32", 32},         {"int64", 64},
    {"string", 0},         {"bool", 8},         {"float16", 16},       {"float64", 64},
    {"uint32", 32},        {"uint64", 64},      {"complex64", 64},     {"complex128", 128},
    {"bfloat16", 16},      {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},        {"int4", 4},           {"float4e2m1", 4},
    {"float8e8m0", 8},     {"uint2", 2},        {"int2", 2},
});

const TypeRow* find_type(DataType type) {
  const auto index = static_cast<size_t>(type);
  return index < kTypes.size() ? &kTypes[index] : nullptr;
}

template <class Visitor>
void with_element_type(DataType type, Visitor&& visit) {
  switch (type) {
    case DataType::float32: return visit(float{});
    case DataType::float64: return visit(double{});
    case DataType::float16: return visit(hwy::float16_t{});
    case DataType::bfloat16: return visit(hwy::bfloat16_t{});
    case DataType::int8: return visit(int8_t{});
    case DataType::boolean:
    case DataType::uint8: return visit(uint8_t{});
    case DataType::int16: return visit(int16_t{});
    case DataType::uint16: return visit(uint16_t{});
    case DataType::int32: return visit(int32_t{});
    case DataType::uint32: return visit(uint32_t{});
    case DataType::int64: return visit(int64_t{});
    case DataType::uint64: return visit(uint64_t{});
    default: fail("{} values cannot be converted; use a numeric type", type_name(type));
  }
}

/// The widest type of the same kind, which holds `value` exactly.
template <class T>
auto widen(T value) {
  if constexpr (std::is_integral_v<T>) {
    return std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>{value};
  } else {
    return hwy::ConvertScalarTo<double>(value);
  }
}

template <class To, class Wide>
bool holds_exactly(Wide value) {
  if constexpr (std::is_integral_v<Wide>) {
    return std::in_range<To>(value);
  } else {
    using Limits = std::numeric_limits<To>;
    return value == std::trunc(value) && value >= static_cast<double>(Limits::min()) &&
           value < std::ldexp(1.0, Limits::digits);
  }
}

template <class From, class To>
void convert_elements(const From* from, std::span<To> to, DataType type) {
  for (size_t i = 0; i < to.size(); ++i) {
    const auto value = widen(from[i]);
    if constexpr (std::is_integral_v<To>) {
      if (!holds_exactly<To>(value) || (type == DataType::boolean && value > 1)) {
        fail("element {} is {}, which {} cannot hold", i, value, type_name(type));
      }
      to[i] = static_cast<To>(value);
    } else {
      to[i] = hwy::ConvertScalarTo<To>(static_cast<double>(value));
    }
  }
}

/// The magnitude that the low seven bits of a float8 stand for. All ones would be NaN.
float float8_magnitude(int bits) {
  const int exponent = bits >> 3;
  return std::ldexp(static_cast<float>((bits & 7) + (exponent > 0 ? 8 : 0)),
                    std::max(exponent, 1) - 10);
}

Tensor decode_float8(const Tensor& tensor) {
  const TensorBuffer buffer = allocate_tensor(DataType::float32, tensor.shape);
  std::ranges::transform(tensor.bytes(), buffer.values<float>().begin(), [](std::byte byte) {
    const int bits = std::to_integer<int>(byte);
    return (bits > 127 ? -1.0F : 1.0F) * float8_magnitude(bits & 127);
  });
  return buffer.tensor;
}

Tensor encode_float8(const Tensor& floats) {
  const TensorBuffer buffer = allocate_tensor(DataType::float8, floats.shape);
  std::ranges::transform(floats.values<float>(), buffer.bytes.begin(), [](float value) {
    const float magnitude = std::abs(nearest_float8(value));
    const int exponent = std::ilogb(std::max(magnitude, 0x1p-6F));
    const int bits = 8 * (exponent + 6) + static_cast<int>(std::ldexp(magnitude, 3 - exponent));
    return static_cast<std::byte>(value < 0 && bits > 0 ? 128 + bits : bits);
  });
  return buffer.tensor;
}

template <class T>
Tensor transpose_words(const Tensor& tensor) {
  Shape shape = tensor.shape;
  const auto rows = static_cast<size_t>(shape[shape.size() - 2]);
  const auto columns = static_cast<size_t>(shape.back());
  std::swap(shape[shape.size() - 2], shape.back());
  const TensorBuffer buffer = allocate_tensor(tensor.type, shape);
  const auto* from = reinterpret_cast<const T*>(tensor.bytes().data());
  const std::span<T> to = buffer.values<T>();
  constexpr size_t kStrip = 32;  // Rows at a time, so that writes fill whole cache lines.
  for (size_t start = 0; start < to.size(); start += rows * columns) {
    for (size_t first = 0; first < rows; first += kStrip) {
      for (size_t column = 0; column < columns; ++column) {
        for (size_t row = first; row < std::min(first + kStrip, rows); ++row)
          to[start + column * rows + row] = from[start + row * columns + column];
      }
    }
  }
  return buffer.tensor;
}

}  // namespace

size_t Tensor::size() const {
  size_t count = 1;
  for (const int64_t extent : shape) count *= static_cast<size_t>(extent);
  return count;
}

std::span<const std::byte> Tensor::bytes() const {
  const void* elements = derivation_of(*this) ? kept_elements(*this) : data.get();
  return {static_cast<const std::byte*>(elements), byte_size(*this)};
}

void Tensor::require_type(DataType expected) const {
  if (type != expected) fail("expected a {} tensor, got {}", type_name(expected), type_name(type));
}

Tensor make_tensor(DataType type, Shape shape, std::shared_ptr<const void> data, size_t count) {
  if (checked_size(shape) != count) {
    fail("a tensor of shape {} cannot hold {}", format_shape(shape), count_of(count, "value"));
  }
  return {type, std::move(shape), std::move(data)};
}

int bit_width(DataType type) {
  const TypeRow* row = find_type(type);
  return row ? row->bits : 0;
}

std::string type_name(DataType type) {
  const TypeRow* row = find_type(type);
  return row ? std::string(row->name) : fmt::format("type {}", static_cast<int>(type));
}

bool is_floating(DataType type) {
  using enum DataType;
  return type == float32 || type == float64 || type == float16 || type == bfloat16;
}

bool is_numeric(DataType type) {
  return type == DataType::bfloat16 ||
         (type > DataType::undefined && type <= DataType::uint64 && type != DataType::string);
}

std::string format_shape(const Shape& shape) {
  std::string result;
  for (const int64_t extent : shape) {
    result += (result.empty() ? "" : ",") + (extent < 0 ? "?" : std::to_string(extent));
  }
  return "[" + result + "]";
}

std::optional<size_t> checked_size(const Shape& shape) {
  // Small enough that the size in bits of any type fits too.
  constexpr size_t kMostElements = size_t{1} << 48;
  size_t count = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0 || std::cmp_greater(extent, kMostElements / count)) return std::nullopt;
    empty |= extent == 0;
    count *= std::max<size_t>(extent, 1);
  }
  return empty ? 0 : count;
}

size_t byte_size(DataType type, size_t count) { return (count * bit_width(type) + 7) / 8; }

TensorBuffer allocate_tensor(DataType type, Shape shape) {
  const std::optional<size_t> count = checked_size(shape);
  if (!count) fail("shape {} is not a valid size for a tensor", format_shape(shape));
  const size_t size = byte_size(type, *count);
  // glibc's aligned allocation needs a larger hole than it leaves when freed, so the heap would
  // grow with every layer of a large model. A plain block with room to spare can be used again.
  size_t room = size + kTensorAlignment;
  const std::shared_ptr<std::byte> block(static_cast<std::byte*>(::operator new(room)),
                                         [](void* memory) { ::operator delete(memory); });
  void* start = block.get();
  std::align(kTensorAlignment, size, start, room);
  return {{type, std::move(shape), {block, start}}, {static_cast<std::byte*>(start), size}};
}

Tensor copy_tensor(DataType type, Shape shape, std::span<const std::byte> bytes) {
  TensorBuffer buffer = allocate_tensor(type, std::move(shape));
  std::ranges::copy(bytes.first(buffer.bytes.size()), buffer.bytes.begin());
  return std::move(buffer.tensor);
}

Tensor detached_copy(const Tensor& tensor) {
  // Strings are never views, and an undefined tensor has no elements.
  return bit_width(tensor.type) == 0 ? tensor
                                     : copy_tensor(tensor.type, tensor.shape, tensor.bytes());
}

bool is_identical(const Tensor& a, const Tensor& b) {
  if (a.type != b.type || a.shape != b.shape) return false;
  return a.type == DataType::string
             ? std::ranges::equal(a.values<std::string>(), b.values<std::string>())
             : std::ranges::equal(a.bytes(), b.bytes());
}

bool is_transpose_of(const Tensor& a, const Tensor& b) {
  if (a.type != b.type || a.rank() != 2 || b.shape != Shape{a.shape[1], a.shape[0]}) return false;
  if (derivation_of(a) || derivation_of(b)) return is_transpose_of(computed(a), computed(b));
  const size_t width = bit_width(a.type) / 8;
  const std::byte* left = a.bytes().data();
  const std::byte* right = b.bytes().data();
  for (int64_t row = 0; row < a.shape[0]; ++row) {
    for (int64_t column = 0; column < a.shape[1]; ++column, left += width) {
      if (!std::equal(left, left + width, right + (column * a.shape[0] + row) * width))
        return false;
    }
  }
  return true;
}

Tensor sliced(const Tensor& tensor, int axis, size_t first, size_t count) {
  if (const Derivation* whole = derivation_of(tensor);
      whole && whole->source.shape == tensor.shape && axis < 2) {
    Derivation part{sliced(whole->source, axis, first, count), whole->factors};
    if (std::vector<float>& factors = part.factors[axis]; !factors.empty())
      factors.assign_range(std::span(whole->factors[axis]).subspan(first, count));
    return compute(part);
  }
  const AxisLayout layout = layout_around(tensor.shape, axis);
  Shape shape = tensor.shape;
  shape[axis] = static_cast<int64_t>(count);
  const TensorBuffer buffer = allocate_tensor(tensor.type, shape);
  const size_t step = byte_size(tensor.type, layout.inner);
  const std::span<const std::byte> from = tensor.bytes();
  for (size_t outer = 0; outer < layout.outer; ++outer) {
    std::ranges::copy(from.subspan((outer * layout.channels + first) * step, count * step),
                      buffer.bytes.data() + outer * count * step);
  }
  return buffer.tensor;
}

Tensor reshaped(const Tensor& tensor, Shape shape) {
  return make_tensor(tensor.type, std::move(shape), tensor.data, tensor.size());
}

Tensor transposed(const Tensor& tensor) {
  if (derivation_of(tensor)) return transposed(computed(tensor));
  switch (bit_width(tensor.type)) {
    case 8: return transpose_words<uint8_t>(tensor);
    case 16: return transpose_words<uint16_t>(tensor);
    case 32: return transpose_words<uint32_t>(tensor);
    default: fail("{} values cannot be transposed", type_name(tensor.type));
  }
}

float nearest_float8(float value) {
  const float magnitude = std::fmin(std::abs(value), static_cast<float>(kLargestFloat8));
  // Each octave has eight steps. Below the lowest, the steps get no finer.
  const float step = std::ldexp(1.0F, std::ilogb(std::max(magnitude, 0x1p-6F)) - 3);
  return std::copysign(std::nearbyint(magnitude / step) * step, value);
}

Tensor convert(const Tensor& tensor, DataType type) {
  if (tensor.type == type) return tensor;
  if (tensor.type == DataType::float8) return convert(decode_float8(tensor), type);
  if (type == DataType::float8) return encode_float8(convert(tensor, DataType::float32));
  const Tensor source = computed(tensor);
  TensorBuffer buffer = allocate_tensor(type, tensor.shape);
  with_element_type(tensor.type, [&]<class From>(From) {
    with_element_type(type, [&]<class To>(To) {
      convert_elements(reinterpret_cast<const From*>(source.bytes().data()), buffer.values<To>(),
                       type);
    });
  });
  return std::move(buffer.tensor);
}

AxisLayout layout_around(const Shape& shape, std::optional<int> axis) {
  const int rank = static_cast<int>(shape.size());
  const int position = !axis ? -1 : *axis < 0 ? *axis + rank : *axis;
  AxisLayout layout;
  for (int i = 0; i < rank; ++i) {
    size_t& part = position >= rank || i > position ? layout.inner
                   : i < position                   ? layout.outer
                                                    : layout.channels;
    part *= static_cast<size_t>(shape[i]);
  }
  return layout;
}

}  // namespace onnxq

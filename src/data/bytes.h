// Looking into the bytes of a file.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/text.h"

namespace onnxq {

using Bytes = std::span<const std::byte>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// The integer of `width` bytes, at most 4, at `offset`.
inline uint32_t read_unsigned(Bytes bytes, size_t offset, size_t width,
                              std::endian order = std::endian::little) {
  if (offset > bytes.size() || width > bytes.size() - offset) fail("the data is cut short");
  uint32_t value = 0;
  for (size_t i = 0; i < width; ++i) {
    const size_t position = order == std::endian::big ? i : width - 1 - i;
    value = value << 8 | std::to_integer<uint32_t>(bytes[offset + position]);
  }
  return value;
}

}  // namespace onnxq

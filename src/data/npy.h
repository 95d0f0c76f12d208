// NumPy's .npy format, versions 1 to 3.
#pragma once

#include <span>
#include <string>

#include "onnxq/tensor.h"

namespace onnxq {

struct NpyHeader {
  DataType type = DataType::undefined;
  Shape shape;
  /// Strings are padded with zeros to a fixed number of characters: bytes, or UTF-32 code points.
  DataType character = DataType::undefined;
  int64_t characters = 0;
  bool foreign_byte_order = false;
  bool fortran_order = false;
  size_t data_offset = 0;
};

/// `start` holds at least the header of a file that has `file_size` bytes in all.
NpyHeader parse_npy_header(std::span<const std::byte> start, size_t file_size);

/// The array of a whole file, in row-major order and this machine's byte order.
Tensor parse_npy(std::span<const std::byte> file);

/// One entry along the first axis, without that axis.
Tensor parse_npy_row(std::span<const std::byte> file, size_t row);

/// The bytes of a file that holds `tensor`.
std::string format_npy(const Tensor& tensor);

}  // namespace onnxq

#include "data/npy.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <utility>

#include "core/unicode.h"
#include "data/bytes.h"
#include "data/limits.h"
#include "data/reader.h"

namespace onnxq {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';

constexpr auto kTypeCodes = std::to_array<Choice<DataType>>({
    {"f2", DataType::float16},
    {"f4", DataType::float32},
    {"f8", DataType::float64},
    {"i1", DataType::int8},
    {"i2", DataType::int16},
    {"i4", DataType::int32},
    {"i8", DataType::int64},
    {"u1", DataType::uint8},
    {"u2", DataType::uint16},
    {"u4", DataType::uint32},
    {"u8", DataType::uint64},
    {"b1", DataType::boolean},
});

[[noreturn]] void fail_damaged() {
  fail("the .npy header is damaged or cut short; save the array again with numpy.save");
}

[[noreturn]] void fail_pickled() {
  fail(
      "it holds pickled Python objects, which are never loaded; save numbers, or text as "
      "dtype=str, with "
      "numpy.save, or numpy.savez for several inputs");
}

/// Walks the Python dictionary literal that describes the array.
struct HeaderText {
  std::string_view rest;

  bool accept(std::string_view token) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    if (!rest.starts_with(token)) return false;
    rest.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail_damaged();
  }

  std::string_view string() {
    const bool single = accept("'");
    if (!single) expect("\"");
    const size_t end = rest.find(single ? '\'' : '"');
    if (end == std::string_view::npos) fail_damaged();
    return std::exchange(rest, rest.substr(end + 1)).substr(0, end);
  }

  Shape shape() {
    Shape result;
    for (expect("("); !accept(")"); accept(",")) {
      int64_t extent = 0;
      const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), extent);
      if (error != std::errc{} || extent < 0) fail_damaged();
      if (result.size() == kMostRank) fail("the array is over the limit of {} axes", kMostRank);
      rest.remove_prefix(end - rest.data());
      accept("L");  // Python 2's long integers.
      result.push_back(extent);
    }
    return result;
  }
};

void read_type(HeaderText& text, NpyHeader& header) {
  if (text.accept("[")) fail("it is a structured array; save each field as its own array");
  const std::string_view spelled = text.string();
  std::string_view code = spelled;
  if (!code.empty() && std::string_view("<>|=").contains(code[0])) {
    header.foreign_byte_order = (code[0] == '<' || code[0] == '>') && code[0] != kNativeOrder;
    code.remove_prefix(1);
  }
  if (code.starts_with('O')) fail_pickled();
  if (code.starts_with('U') || code.starts_with('S')) {
    const char* end = code.data() + code.size();
    const auto parsed = std::from_chars(code.data() + 1, end, header.characters);
    if (parsed.ec != std::errc{} || parsed.ptr != end || header.characters < 1) fail_damaged();
    header.type = DataType::string;
    header.character = code[0] == 'U' ? DataType::uint32 : DataType::uint8;
    return;
  }
  const auto* row = std::ranges::find(kTypeCodes, code, &Choice<DataType>::first);
  if (row == kTypeCodes.end()) {
    fail("NumPy type {} is not supported; save floats, integers, booleans or strings",
         quote(spelled));
  }
  header.type = row->second;
}

NpyHeader parse_dictionary(HeaderText text) {
  NpyHeader header;
  bool has_shape = false;
  for (text.expect("{"); !text.accept("}"); text.accept(",")) {
    const std::string_view key = text.string();
    text.expect(":");
    if (key == "descr") {
      read_type(text, header);
    } else if (key == "shape") {
      header.shape = text.shape();
      has_shape = true;
    } else if (key == "fortran_order") {
      header.fortran_order = text.accept("True");
      if (!header.fortran_order) text.expect("False");
    } else {
      fail_damaged();
    }
  }
  if (!has_shape || header.type == DataType::undefined) fail_damaged();
  return header;
}

/// Fills `buffer` from a column-major array whose first axis advances by `step` bytes.
void gather_column_major(const std::byte* from, size_t step, const Shape& shape, size_t width,
                         const TensorBuffer& buffer) {
  std::vector<size_t> strides;
  for (const int64_t extent : shape) strides.push_back(std::exchange(step, step * extent));
  Shape position(shape.size());
  size_t offset = 0;
  for (size_t written = 0; written < buffer.bytes.size(); written += width) {
    std::memcpy(&buffer.bytes[written], from + offset, width);
    for (size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++position[axis] < shape[axis]) break;
      offset -= strides[axis] * std::exchange(position[axis], 0);
    }
  }
}

/// The type and shape of the numbers in the file. Strings have a further axis, of characters.
Tensor stored_form(const NpyHeader& header, Shape shape) {
  if (header.type != DataType::string) return {header.type, std::move(shape)};
  shape.push_back(header.characters);
  return {header.character, std::move(shape)};
}

Tensor strings_of(const Tensor& characters) {
  const Shape shape(characters.shape.begin(), characters.shape.end() - 1);
  const auto length = static_cast<size_t>(characters.shape.back());
  std::vector<std::string> texts(*checked_size(shape));
  for (size_t i = 0; i < texts.size(); ++i) {
    std::string& text = texts[i];
    if (characters.type == DataType::uint8) {
      text = as_text(characters.bytes().subspan(i * length, length));
    } else {
      const auto* points = static_cast<const char32_t*>(characters.data.get()) + i * length;
      text = encode_utf8({points, length}).value_or("");
      if (text.empty()) fail("string {} is not valid Unicode; save the array again", i);
    }
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return make_tensor(shape, std::move(texts));
}

/// The reverse, as UTF-32.
Tensor characters_of(const Tensor& strings) {
  std::vector<std::u32string> texts;
  size_t length = 1;
  for (const std::string& text : strings.values<std::string>()) {
    std::optional<std::u32string> codes = decode_utf8(text);
    if (!codes) fail("{} is not UTF-8 text", quote(text));
    length = std::max(length, codes->size());
    texts.push_back(std::move(*codes));
  }
  const TensorBuffer buffer =
      allocate_tensor(DataType::uint32, {std::ssize(texts), static_cast<int64_t>(length)});
  std::ranges::fill(buffer.bytes, std::byte{0});
  for (size_t i = 0; i < texts.size(); ++i)
    std::ranges::copy(texts[i], &buffer.values<char32_t>()[i * length]);
  return buffer.tensor;
}

/// Entry `row` of the data, seen as `rows` arrays of `shape`.
Tensor decode(std::span<const std::byte> file, const NpyHeader& header, const Shape& shape,
              size_t row, size_t rows) {
  const Tensor stored = stored_form(header, shape);
  check_tensor_size(header.type, shape);
  check_tensor_size(stored.type, stored.shape);
  const TensorBuffer buffer = allocate_tensor(stored.type, stored.shape);
  const std::span<std::byte> bytes = buffer.bytes;
  const std::byte* data = file.data() + header.data_offset;
  if (header.fortran_order) {
    const size_t width = stored_form(header, {}).bytes().size();
    gather_column_major(data + row * width, rows * width, shape, width, buffer);
  } else {
    std::copy_n(data + row * bytes.size(), bytes.size(), bytes.data());
  }
  if (header.foreign_byte_order) {
    const size_t width = byte_size(stored.type, 1);
    for (size_t i = 0; i < bytes.size(); i += width) std::ranges::reverse(bytes.subspan(i, width));
  }
  if (header.type == DataType::boolean) {
    for (uint8_t& value : buffer.values<uint8_t>()) value = value != 0;
  }
  return header.type == DataType::string ? strings_of(buffer.tensor) : buffer.tensor;
}

}  // namespace

NpyHeader parse_npy_header(std::span<const std::byte> start, size_t file_size) {
  const std::string_view text = as_text(start);
  if (text.starts_with('\x80')) fail_pickled();
  if (!text.starts_with(kMagic)) {
    fail("it is {}; save the array with numpy.save", text.empty() ? "empty" : "not a .npy file");
  }
  constexpr size_t kLengthOffset = 8;
  if (text.size() < kLengthOffset + 4) fail_damaged();
  const auto version = std::to_integer<int>(start[kMagic.size()]);
  if (version < 1 || version > 3) fail(".npy version {} is not supported; use 1 to 3", version);
  const size_t text_offset = kLengthOffset + (version == 1 ? 2 : 4);
  const size_t length = read_unsigned(start, kLengthOffset, text_offset - kLengthOffset);
  if (text_offset + length > std::min(text.size(), kMostNpyHeaderBytes)) fail_damaged();

  NpyHeader header = parse_dictionary({text.substr(text_offset, length)});
  header.data_offset = text_offset + length;
  const Tensor stored = stored_form(header, header.shape);
  const std::optional<size_t> count = checked_size(stored.shape);
  if (!count) fail_damaged();
  const size_t expected = header.data_offset + byte_size(stored.type, *count);
  // Anything more is most often further arrays from saving to one open file: never drop those.
  if (file_size != expected) {
    fail("{} of shape {} takes {} bytes with its header, but there are {}; {}",
         type_name(header.type), format_shape(header.shape), expected, file_size,
         file_size < expected ? "the file was cut short, so save or copy it again"
                              : "save one array to a file, stacked with numpy.stack");
  }
  return header;
}

Tensor parse_npy(std::span<const std::byte> file) {
  const NpyHeader header = parse_npy_header(file, file.size());
  return decode(file, header, header.shape, 0, 1);
}

Tensor parse_npy_row(std::span<const std::byte> file, size_t row) {
  const NpyHeader header = parse_npy_header(file, file.size());
  if (header.shape.empty() || std::cmp_greater_equal(row, header.shape[0])) {
    fail("shape {} has no row {}; the file changed while it was read", format_shape(header.shape),
         row);
  }
  return decode(file, header, {header.shape.begin() + 1, header.shape.end()}, row, header.shape[0]);
}

std::string format_npy(const Tensor& tensor) {
  const auto* row = std::ranges::find(kTypeCodes, tensor.type, &Choice<DataType>::second);
  const bool is_text = tensor.type == DataType::string;
  if (row == kTypeCodes.end() && !is_text) fail("NumPy has no {} type", type_name(tensor.type));
  const Tensor stored = is_text ? characters_of(tensor) : tensor;
  const std::string code =
      is_text ? fmt::format("U{}", stored.shape.back()) : std::string(row->first);
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 bit_width(tensor.type) == 8 ? '|' : kNativeOrder, code,
                                 fmt::join(tensor.shape, ", "), tensor.rank() == 1 ? "," : "");
  constexpr size_t kPrefixSize = 10;
  constexpr size_t kDataAlignment = 64;
  text.append(kDataAlignment - 1 - (kPrefixSize + text.size()) % kDataAlignment, ' ') += '\n';
  std::string file(kMagic);
  file += {1, 0, static_cast<char>(text.size() & 0xff), static_cast<char>(text.size() >> 8)};
  file += text;
  file += as_text(stored.bytes());
  return file;
}

}  // namespace onnxq

// Windows bitmaps. Written here because libjpeg-turbo's loader takes neither 1-bit, 4-bit and
// masked files nor bytes in memory, and the format is little more than a header.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "data/image/decode.h"

namespace onnxq {
namespace {

constexpr size_t kFileHeaderSize = 14;
constexpr size_t kCoreHeaderSize = 12;  // OS/2's.
constexpr size_t kInfoHeaderSize = 40;

enum class Compression : uint32_t { none, runs8, runs4, masks, alpha_masks = 6 };

struct Bitmap {
  int64_t width = 0;
  int64_t height = 0;  ///< Negative if the top row comes first.
  uint32_t bits = 0;
  Compression compression = Compression::none;
  std::array<uint32_t, 4> masks{};  ///< Red, green, blue, alpha.
  Bytes palette;
  size_t palette_entry_size = 4;
  Bytes data;

  bool has_runs() const {
    return (compression == Compression::runs8 && bits == 8) ||
           (compression == Compression::runs4 && bits == 4);
  }
  bool has_masks() const {
    return (compression == Compression::masks || compression == Compression::alpha_masks) &&
           (bits == 16 || bits == 32);
  }
  size_t row_size() const { return (width * bits + 31) / 32 * 4; }
};

Bitmap read_header(Bytes file) {
  const auto field = [&](size_t offset, size_t width) {
    return read_unsigned(file, kFileHeaderSize + offset, width);
  };
  const size_t header_size = field(0, 4);
  const size_t data_offset = read_unsigned(file, 10, 4);
  if ((header_size != kCoreHeaderSize && header_size < kInfoHeaderSize) ||
      data_offset < kFileHeaderSize + header_size || data_offset > file.size()) {
    fail("the BMP header is damaged");
  }
  Bitmap bitmap = header_size == kCoreHeaderSize
                      ? Bitmap{.width = field(4, 2),
                               .height = field(6, 2),
                               .bits = field(10, 2),
                               .palette_entry_size = 3}
                      : Bitmap{static_cast<int32_t>(field(4, 4)), static_cast<int32_t>(field(8, 4)),
                               field(14, 2), static_cast<Compression>(field(16, 4))};
  bitmap.palette = file.first(data_offset).subspan(kFileHeaderSize + header_size);
  bitmap.data = file.subspan(data_offset);

  constexpr std::array<uint32_t, 6> kDepths = {1, 4, 8, 16, 24, 32};
  if (bitmap.has_masks()) {
    const bool alpha =
        header_size >= kInfoHeaderSize + 16 || bitmap.compression == Compression::alpha_masks;
    for (size_t c = 0; c < (alpha ? 4U : 3U); ++c)
      bitmap.masks[c] = field(kInfoHeaderSize + 4 * c, 4);
  } else if (bitmap.compression == Compression::none &&
             std::ranges::count(kDepths, bitmap.bits) > 0) {
    bitmap.masks = bitmap.bits == 16 ? std::array{0x7c00U, 0x3e0U, 0x1fU, 0U}
                                     : std::array{0xff0000U, 0xff00U, 0xffU, 0U};
  } else if (!bitmap.has_runs()) {
    fail("BMP files of {} bits with compression {} are not supported", bitmap.bits,
         std::to_underlying(bitmap.compression));
  }
  return bitmap;
}

/// Pixel `index` of a row of `bits`-bit pixels.
uint32_t packed_pixel(Bytes row, size_t index, uint32_t bits) {
  if (bits >= 8) return read_unsigned(row, index * (bits / 8), bits / 8);
  const size_t bit = index * bits;
  return read_unsigned(row, bit / 8, 1) >> (8 - bits - bit % 8) & ((1U << bits) - 1);
}

unsigned masked_channel(uint32_t pixel, uint32_t mask) {
  return mask == 0 ? 255 : (uint64_t{pixel & mask} * 255 + mask / 2) / mask;
}

void paint(const Bitmap& bitmap, size_t row, size_t column, uint32_t pixel, Image& image) {
  // Writers of runs often pad a row.
  if (std::cmp_greater_equal(row, image.height) || std::cmp_greater_equal(column, image.width))
    return;
  uint8_t* rgb = image.at(static_cast<int>(bitmap.height < 0 ? row : image.height - 1 - row),
                          static_cast<int>(column));
  if (bitmap.bits <= 8) pixel = read_unsigned(bitmap.palette, pixel * bitmap.palette_entry_size, 3);
  if (bitmap.bits <= 8 || bitmap.bits == 24) {
    for (size_t c = 0; c < Image::kChannels; ++c) rgb[c] = pixel >> (16 - 8 * c) & 0xff;
    return;
  }
  const unsigned alpha = masked_channel(pixel, bitmap.masks[3]);
  for (size_t c = 0; c < Image::kChannels; ++c) {
    rgb[c] = over_white(masked_channel(pixel, bitmap.masks[c]), alpha);
  }
}

void paint_runs(const Bitmap& bitmap, Image& image) {
  enum Escape : uint32_t { end_of_row, end_of_image, move };
  size_t position = 0;
  const auto next = [&] { return read_unsigned(bitmap.data, position++, 1); };
  for (size_t row = 0, column = 0; std::cmp_less(row, image.height);) {
    const uint32_t repeats = next();
    const uint32_t code = next();
    if (repeats > 0) {
      const Bytes pattern = bitmap.data.subspan(position - 1);
      for (uint32_t i = 0; i < repeats; ++i) {
        paint(bitmap, row, column++, packed_pixel(pattern, i % (8 / bitmap.bits), bitmap.bits),
              image);
      }
    } else if (code == end_of_row) {
      ++row;
      column = 0;
    } else if (code == end_of_image) {
      return;
    } else if (code == move) {
      column += next();
      row += next();
    } else {
      const Bytes literal = bitmap.data.subspan(position);
      for (uint32_t i = 0; i < code; ++i) {
        paint(bitmap, row, column++, packed_pixel(literal, i, bitmap.bits), image);
      }
      position += size_t{(code * bitmap.bits + 15) / 16} * 2;
    }
  }
}

}  // namespace

Image decode_bmp(Bytes file) {
  const Bitmap bitmap = read_header(file);
  const int64_t height = std::abs(bitmap.height);
  check_image_size(bitmap.width, height);
  if (!bitmap.has_runs() && bitmap.row_size() * height > bitmap.data.size()) {
    fail("the BMP file is cut short");
  }
  Image image = make_image(bitmap.width, height);
  if (bitmap.has_runs()) {
    paint_runs(bitmap, image);
    return image;
  }
  for (int row = 0; row < image.height; ++row) {
    const Bytes pixels = bitmap.data.subspan(row * bitmap.row_size());
    for (int column = 0; column < image.width; ++column) {
      paint(bitmap, row, column, packed_pixel(pixels, column, bitmap.bits), image);
    }
  }
  return image;
}

}  // namespace onnxq

#include "data/image/decode.h"

#include <algorithm>
#include <array>

namespace onnxq {
namespace {
using namespace std::string_view_literals;

struct Codec {
  std::string_view signature;
  Image (*decode)(Bytes);
  size_t offset = 0;
};

constexpr auto kCodecs = std::to_array<Codec>({
    {"\xff\xd8\xff", decode_jpeg},
    {"\x89PNG", decode_png},
    {"BM", decode_bmp},
    {"WEBPVP8", decode_webp, 8},
    {"II*\0"sv, decode_tiff},
    {"MM\0*"sv, decode_tiff},
    {"II+\0"sv, decode_tiff},
    {"MM\0+"sv, decode_tiff},
});

const Codec* find_codec(Bytes file) {
  const auto* codec = std::ranges::find_if(kCodecs, [&](const Codec& row) {
    return file.size() >= row.offset && as_text(file).substr(row.offset).starts_with(row.signature);
  });
  return codec == kCodecs.end() ? nullptr : codec;
}

}  // namespace

bool is_image(Bytes file) { return find_codec(file) != nullptr; }

Image decode_image(Bytes file) {
  const Codec* codec = find_codec(file);
  if (!codec) fail("it is {}", file.empty() ? "empty" : "not JPEG, PNG, BMP, WebP or TIFF");
  return codec->decode(file);
}

int exif_orientation(Bytes exif) {
  constexpr std::string_view kPrefix = "Exif\0\0"sv;
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr size_t kEntrySize = 12;
  if (as_text(exif).starts_with(kPrefix)) exif = exif.subspan(kPrefix.size());
  if (exif.size() < 8) return 1;
  const std::endian order =
      as_text(exif).starts_with("MM") ? std::endian::big : std::endian::little;
  const size_t directory = read_unsigned(exif, 4, 4, order);
  if (directory + 2 > exif.size()) return 1;
  const size_t end =
      std::min(exif.size(), directory + 2 + kEntrySize * read_unsigned(exif, directory, 2, order));
  for (size_t entry = directory + 2; entry + kEntrySize <= end; entry += kEntrySize) {
    if (read_unsigned(exif, entry, 2, order) == kOrientationTag) {
      return static_cast<int>(read_unsigned(exif, entry + 8, 2, order));
    }
  }
  return 1;
}

}  // namespace onnxq

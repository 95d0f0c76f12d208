#include <array>
#include <cstdio>

// After <cstdio>, which they need and do not include.
#include <jpeglib.h>

#include <jerror.h>

#include "data/image/decode.h"
#include "data/image/jump.h"

namespace onnxq {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;

[[noreturn]] void on_error(j_common_ptr common) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  common->err->format_message(common, message.data());
  static_cast<JumpGuard*>(common->client_data)->jump(message.data());
}

/// libjpeg only warns when it makes up pixels for missing data. Its other warnings are harmless.
void on_message(j_common_ptr common, int /*level*/) {
  const int code = common->err->msg_code;
  if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
      code == JWRN_MUST_RESYNC) {
    on_error(common);
  }
}

struct JpegDecoder {
  JumpGuard guard;
  jpeg_error_mgr errors{};
  jpeg_decompress_struct info{};

  ~JpegDecoder() { jpeg_destroy_decompress(&info); }
};

int orientation_of(const jpeg_decompress_struct& info) {
  for (auto* marker = info.marker_list; marker; marker = marker->next) {
    const Bytes block = std::as_bytes(std::span(marker->data, marker->data_length));
    if (as_text(block).starts_with("Exif")) return exif_orientation(block);
  }
  return 1;
}

/// By Adobe's convention, which every writer follows, 255 stands for no ink.
void inks_to_rgb(std::span<const uint8_t> inks, uint8_t* rgb) {
  for (size_t i = 0; i < inks.size(); i += 4) {
    for (size_t c = 0; c < Image::kChannels; ++c) *rgb++ = (inks[i + c] * inks[i + 3] + 127) / 255;
  }
}

}  // namespace

Image decode_jpeg(Bytes file) {
  JpegDecoder decoder;
  jpeg_decompress_struct& info = decoder.info;
  info.err = jpeg_std_error(&decoder.errors);
  info.err->error_exit = on_error;
  info.err->emit_message = on_message;
  info.client_data = &decoder.guard;
  decoder.guard.run([&] {
    jpeg_create_decompress(&info);
    jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_save_markers(&info, kExifMarker, 0xffff);
    jpeg_read_header(&info, TRUE);
  });

  Image image = make_image(info.image_width, info.image_height);
  const bool is_cmyk = info.out_color_space == JCS_CMYK;
  if (!is_cmyk) info.out_color_space = JCS_RGB;
  std::vector<uint8_t> inks(is_cmyk ? size_t{4} * image.width : 0);
  decoder.guard.run([&] {
    jpeg_start_decompress(&info);
    for (int row = 0; row < image.height; ++row) {
      uint8_t* target = is_cmyk ? inks.data() : image.at(row);
      jpeg_read_scanlines(&info, &target, 1);
      inks_to_rgb(inks, image.at(row));
    }
  });
  return upright(std::move(image), orientation_of(info));
}

}  // namespace onnxq

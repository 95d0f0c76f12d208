#include <png.h>

#include <cstring>

#include "data/image/decode.h"
#include "data/image/jump.h"

namespace onnxq {
namespace {

void on_error(png_structp png, const char* message) {
  static_cast<JumpGuard*>(png_get_error_ptr(png))->jump(message);
}

void ignore_warning(png_structp /*png*/, const char* /*message*/) {}

void read_bytes(png_structp png, png_bytep target, size_t count) {
  Bytes& rest = *static_cast<Bytes*>(png_get_io_ptr(png));
  if (count > rest.size()) png_error(png, "the PNG file is cut short");
  std::memcpy(target, rest.data(), count);
  rest = rest.subspan(count);
}

struct PngDecoder {
  JumpGuard guard;
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &guard, on_error, ignore_warning);
  png_infop info = png_create_info_struct(png);

  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }
};

}  // namespace

// libpng's simplified interface would take 16-bit files for linear light and brighten them.
Image decode_png(Bytes file) {
  PngDecoder decoder;
  png_structp png = decoder.png;
  png_infop info = decoder.info;
  if (!info) fail("libpng cannot start");
  decoder.guard.run([&] {
    png_set_read_fn(png, &file, read_bytes);
    png_read_info(png, info);
  });

  Image image = make_image(png_get_image_width(png, info), png_get_image_height(png, info));
  const size_t row_size = size_t{4} * image.width;
  std::vector<uint8_t> rgba(row_size * image.height);
  png_uint_32 exif_size = 0;
  png_bytep exif = nullptr;
  decoder.guard.run([&] {
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, 255, PNG_FILLER_AFTER);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; ++pass) {
      for (int row = 0; row < image.height; ++row)
        png_read_row(png, &rgba[row * row_size], nullptr);
    }
    png_read_end(png, info);
    png_get_eXIf_1(png, info, &exif_size, &exif);
  });
  flatten_alpha(rgba, image);
  return upright(std::move(image), exif_orientation(std::as_bytes(std::span(exif, exif_size))));
}

}  // namespace onnxq

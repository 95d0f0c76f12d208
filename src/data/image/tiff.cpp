#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "data/image/decode.h"
#include "data/limits.h"

namespace onnxq {
namespace {

/// A file in memory, behind libtiff's callbacks.
struct Client {
  Bytes file;
  uint64_t position = 0;
  std::array<char, 256> error{};
};

Client& client_of(void* handle) { return *static_cast<Client*>(handle); }

tmsize_t read_bytes(thandle_t handle, void* target, tmsize_t wanted) {
  Client& client = client_of(handle);
  const Bytes rest = client.file.subspan(std::min<uint64_t>(client.position, client.file.size()));
  const size_t count = std::min<size_t>(rest.size(), wanted);
  std::ranges::copy(rest.first(count), static_cast<std::byte*>(target));
  client.position += count;
  return static_cast<tmsize_t>(count);
}

toff_t file_size(thandle_t handle) { return client_of(handle).file.size(); }

toff_t seek(thandle_t handle, toff_t offset, int origin) {
  uint64_t& position = client_of(handle).position;
  return position = offset + (origin == SEEK_SET   ? 0
                              : origin == SEEK_CUR ? position
                                                   : file_size(handle));
}

int on_error(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format,
             va_list arguments) {
  auto& error = client_of(handle).error;
  std::vsnprintf(error.data(), error.size(), format, arguments);
  return 1;
}

using Tiff = std::unique_ptr<TIFF, void (*)(TIFF*)>;

Tiff open_tiff(Client& client) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, &client);
  TIFFOpenOptionsSetWarningHandlerExtR(
      options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
  constexpr tmsize_t kWidestPixel = 8;
  TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), kWidestPixel * kMostPixels);
  return {TIFFClientOpenExt(
              "TIFF", "rm", &client, read_bytes,
              [](thandle_t, void*, tmsize_t) { return tmsize_t{-1}; }, seek,
              [](thandle_t) { return 0; }, file_size, nullptr, nullptr, options.get()),
          TIFFClose};
}

template <class T>
T field_or(const Tiff& tiff, uint32_t tag, T value) {
  TIFFGetField(tiff.get(), tag, &value);
  return value;
}

/// libtiff multiplies colours by alpha for us, except in grey images.
bool has_straight_alpha(const Tiff& tiff) {
  uint16_t count = 0;
  const uint16_t* kinds = nullptr;
  TIFFGetField(tiff.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
  return count > 0 && kinds[0] == EXTRASAMPLE_UNASSALPHA &&
         field_or<uint16_t>(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB) <= PHOTOMETRIC_MINISBLACK;
}

}  // namespace

Image decode_tiff(Bytes file) {
  Client client{file};
  const auto require = [&](bool succeeded) {
    if (!succeeded)
      fail("the TIFF file is damaged or unusual ({})", printable(client.error.data()));
  };
  const Tiff tiff = open_tiff(client);
  require(tiff != nullptr);
  Image image = make_image(field_or<uint32_t>(tiff, TIFFTAG_IMAGEWIDTH, 0),
                           field_or<uint32_t>(tiff, TIFFTAG_IMAGELENGTH, 0));
  // libtiff can flip but not turn, so ask for the pixels as they are stored.
  const int orientation = field_or<uint16_t>(tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
  std::vector<uint32_t> raster(image.pixels.size() / Image::kChannels);
  require(TIFFReadRGBAImageOriented(tiff.get(), image.width, image.height, raster.data(),
                                    orientation, /*stop_on_error=*/1) != 0);

  const bool straight = has_straight_alpha(tiff);
  uint8_t* next = image.pixels.data();
  for (const uint32_t pixel : raster) {
    const uint32_t alpha = TIFFGetA(pixel);
    for (const uint32_t value : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)}) {
      *next++ = straight ? over_white(value, alpha) : std::min(255U, value + 255 - alpha);
    }
  }
  return upright(std::move(image), orientation);
}

}  // namespace onnxq

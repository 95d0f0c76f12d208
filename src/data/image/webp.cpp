#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "data/image/decode.h"

namespace onnxq {
namespace {

int orientation_of(const WebPDemuxer* demuxer) {
  WebPChunkIterator exif;
  if (!WebPDemuxGetChunk(demuxer, "EXIF", 1, &exif)) return 1;
  const int orientation =
      exif_orientation(std::as_bytes(std::span(exif.chunk.bytes, exif.chunk.size)));
  WebPDemuxReleaseChunkIterator(&exif);
  return orientation;
}

}  // namespace

// The animation decoder reads a still image too, and gives the first frame of an animation.
Image decode_webp(Bytes file) {
  const auto require = [](bool succeeded) {
    if (!succeeded) fail("the WebP file is damaged or cut short");
  };
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  int width = 0;
  int height = 0;
  require(WebPGetInfo(data.bytes, data.size, &width, &height) != 0);
  check_image_size(width, height);

  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas{};
  uint8_t* rgba = nullptr;
  int timestamp = 0;
  require(decoder && WebPAnimDecoderGetInfo(decoder.get(), &canvas) &&
          WebPAnimDecoderGetNext(decoder.get(), &rgba, &timestamp));
  Image image = make_image(canvas.canvas_width, canvas.canvas_height);
  flatten_alpha({rgba, size_t{4} * image.width * image.height}, image);
  return upright(std::move(image), orientation_of(WebPAnimDecoderGetDemuxer(decoder.get())));
}

}  // namespace onnxq

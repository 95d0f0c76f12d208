// Image files as a viewer shows them: upright, in RGB, with transparency over white.
#pragma once

#include "data/bytes.h"
#include "data/image/image.h"

namespace onnxq {

/// Both go by content, since files in image collections often have another format's extension.
bool is_image(Bytes file);
Image decode_image(Bytes file);

Image decode_bmp(Bytes file);
Image decode_jpeg(Bytes file);
Image decode_png(Bytes file);
Image decode_tiff(Bytes file);
Image decode_webp(Bytes file);

/// The orientation in an EXIF block. Viewers ignore a damaged block, so that gives 1, upright.
int exif_orientation(Bytes exif);

}  // namespace onnxq

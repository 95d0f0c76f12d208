// Samples made from image files.
#pragma once

#include "data/reader.h"

namespace onnxq {

/// Whether the user has said how images are to be read.
bool asks_for_images(const ImageOptions& options);

/// One sample an image, decoded when it is loaded. `place` is what the user gave.
Reader read_images(std::vector<std::filesystem::path> files, const std::filesystem::path& place,
                   const ImageOptions& options, const InputSpecs& inputs, const Monitor& monitor);

}  // namespace onnxq

// Samples made from image files.
#pragma once

#include "data/reader.h"

namespace onnxq {

/// Whether the user has said how images are to be read.
bool asks_for_images(const ImageOptions& options);

/// One sample an image, decoded when it is loaded. `place` is what the user gave, and the file
/// `model`, if there is one, may say how images are prepared.
Reader read_images(std::vector<std::filesystem::path> files, const std::filesystem::path& place,
                   const ImageOptions& options, const InputSpecs& inputs,
                   const std::filesystem::path& model, const Monitor& monitor);

}  // namespace onnxq

// A PaddleOCR model folder in, and one like it out.
#pragma once

#include "onnxq/quantize.h"

namespace onnxq {

/// `output` is a folder, unless its name ends in .onnx: then only the model is written.
QuantizeReport quantize_paddle_folder(const std::filesystem::path& folder,
                                      const std::filesystem::path& output, QuantizeOptions options,
                                      const Monitor& monitor);

}  // namespace onnxq

// The loaders for which `quantize` can lay out a folder.
#pragma once

#include "onnxq/option.h"

namespace onnxq {

enum class Bundle { genai, transformers_js, sherpa_onnx };

constexpr auto choices(Bundle /*tag*/) {
  return std::to_array<Choice<Bundle>>({{"genai", Bundle::genai},
                                        {"transformers.js", Bundle::transformers_js},
                                        {"sherpa-onnx", Bundle::sherpa_onnx}});
}

}  // namespace onnxq

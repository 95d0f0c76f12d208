// The loaders for which `quantize` can lay out a folder.
#pragma once

#include "onnxq/option.h"

namespace onnxq {

enum class Bundle { genai };

constexpr auto choices(Bundle /*tag*/) {
  return std::to_array<Choice<Bundle>>({{"genai", Bundle::genai}});
}

}  // namespace onnxq

// How one run's output differs from another's.
#pragma once

#include <string_view>

#include "onnxq/capture.h"

namespace onnxq {

OutputDifference compare_texts(std::string_view before, std::string_view after);

}  // namespace onnxq

// Ranges in the forms that TensorRT reads, directly or as a provider of ONNX Runtime.
#pragma once

#include <map>
#include <string>

#include "numerics/range.h"

namespace onnxq {

/// File contents by file name, for `ranges` by tensor name.
std::map<std::string, std::string> tensorrt_tables(const std::map<std::string, Range>& ranges);

}  // namespace onnxq

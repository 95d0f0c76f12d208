// One sample written as a JSON object.
#pragma once

#include "data/reader.h"

namespace onnxq {

/// Spare capacity that saves `parse_json_sample` from copying its text.
constexpr size_t kJsonPadding = 64;

/// Reads `{"name": TENSOR, ...}`, or a bare `{"shape": [...], "values": [...]}` as a tensor without
/// a name. A TENSOR is such an object, nested lists or a number.
Sample parse_json_sample(std::string text, const InputSpecs& inputs);

}  // namespace onnxq

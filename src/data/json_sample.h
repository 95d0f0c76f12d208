// One sample written as a JSON object.
#pragma once

#include "data/reader.h"

namespace onnxq {

/// Reads `{"name": TENSOR, ...}`, or a bare `{"shape": [...], "values": [...]}` as a tensor without
/// a name. A TENSOR is such an object, nested lists or a number. Only the capacity of `text`
/// changes.
Sample parse_json_sample(std::string& text, const InputSpecs& inputs);

}  // namespace onnxq

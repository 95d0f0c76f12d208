// What a sample file may ask for. Each is checked before memory is taken; docs/samples.md lists
// them.
#pragma once

#include <cstddef>

namespace onnxq {

constexpr size_t kMostTensorBytes = 4'000'000'000;
constexpr size_t kMostRank = 32;
constexpr size_t kMostNpyHeaderBytes = 65'536;

}  // namespace onnxq

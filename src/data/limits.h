// What a sample file may ask for. Each is checked before memory is taken; docs/samples.md lists
// them.
#pragma once

#include <cstddef>

namespace onnxq {

constexpr size_t kMostTensorBytes = 4'000'000'000;
constexpr size_t kMostRank = 32;
constexpr size_t kMostNpyHeaderBytes = 65'536;
/// Of the arrays of a stacked .npz file, which are inflated to disk.
constexpr size_t kMostInflatedBytes = 200'000'000'000;
constexpr size_t kMostLineBytes = 2'000'000'000;
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
constexpr size_t kMostPixels = 10'000;  // A fuzzer would spend its time filling large images.
#else
constexpr size_t kMostPixels = 250'000'000;
#endif
constexpr size_t kMostConfigBytes = 10'000'000;

}  // namespace onnxq

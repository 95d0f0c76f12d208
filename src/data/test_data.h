// The layout of ONNX's own test data: test_data_set_N/input_K.pb.
#pragma once

#include "data/reader.h"

namespace onnxq {

/// The sets in `folder` in the order of their numbers, or `folder` itself if it is one.
std::vector<std::filesystem::path> find_test_data_sets(const std::filesystem::path& folder);

/// One sample a set. File K feeds the model's K-th input that has no default.
Reader read_test_data(std::vector<std::filesystem::path> sets, const InputSpecs& inputs);

}  // namespace onnxq

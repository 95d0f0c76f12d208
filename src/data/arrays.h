// Samples in .npy and .npz files.
#pragma once

#include <filesystem>

#include "data/reader.h"

namespace onnxq {

/// One sample a file.
Reader read_array_files(const std::vector<std::filesystem::path>& files, const InputSpecs& inputs);

}  // namespace onnxq

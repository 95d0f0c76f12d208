// Samples in .npy and .npz files.
#pragma once

#include "data/reader.h"
#include "data/spool.h"

namespace onnxq {

/// Goes by content, since numpy.savez writes an archive to any file that is already open.
bool is_npz(Bytes file);

/// One sample a file.
Reader read_array_files(std::vector<std::filesystem::path> files, const InputSpecs& inputs);

/// One file with samples stacked on the first axis, or a single sample if only that fits `inputs`.
Reader read_stacked_arrays(const SourceFile& file, const InputSpecs& inputs);

}  // namespace onnxq

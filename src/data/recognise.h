// Telling from a path which reader it needs.
#pragma once

#include "data/reader.h"

namespace onnxq {

/// A file, a folder, a pipe, or paired streams of those. There is at least one sample.
Reader read_path(const std::filesystem::path& path, const SampleOptions& options,
                 const InputSpecs& inputs, const Monitor& monitor,
                 const std::filesystem::path& model = {});

/// Whether `path` is a recording, or a folder with some.
bool holds_audio(const std::filesystem::path& path);

/// Whether `read_path(path, ...)` might read `file`, which exists.
bool holds_samples_of(const std::filesystem::path& file, const std::filesystem::path& path);

}  // namespace onnxq

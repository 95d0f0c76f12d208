// Audio files, through libsndfile and soxr.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace onnxq {

/// The first `most` values of the clip at `rate` Hz, as the mean of its channels from -1 to 1.
std::vector<float> read_clip(const std::filesystem::path& path, int rate, size_t most);

/// As its header says. Nothing if the file cannot be opened.
std::optional<double> clip_seconds(const std::filesystem::path& path);

}  // namespace onnxq

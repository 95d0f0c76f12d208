// Which file of samples a label is for.
#pragma once

#include "labels/label.h"

namespace onnxq {

/// The files at `place` that could be samples, also those that are not drawn.
std::vector<std::filesystem::path> list_sample_files(const std::filesystem::path& place);

/// Sets each label's `sample` to its file. Throws for a label that fits none or several, and for
/// two different labels of one file.
void match_to_files(std::vector<Label>& labels, const std::vector<std::filesystem::path>& files,
                    const std::filesystem::path& place);

}  // namespace onnxq

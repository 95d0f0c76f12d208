// Finding the sample files in a folder.
#pragma once

#include <filesystem>
#include <vector>

namespace onnxq {

/// The entries of `folder`, sorted by name, without hidden ones and the clutter of file managers.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);

/// The files at any depth, in the same order. Links are followed, and each folder is visited once.
std::vector<std::filesystem::path> list_tree(const std::filesystem::path& folder);

bool is_folder(const std::filesystem::path& path);

}  // namespace onnxq

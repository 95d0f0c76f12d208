// What it takes to run one of onnxq's scripts in the user's Python.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace onnxq {

/// The one that is `named`, else `$ONNXQ_PYTHON`, else the one that onnxq was built with.
std::string choose_python(const std::filesystem::path& named);

void write_whole(const std::filesystem::path& path, std::string_view text);

/// A Python that fails gives the reason last.
std::string last_line_of(const std::filesystem::path& log);

}  // namespace onnxq

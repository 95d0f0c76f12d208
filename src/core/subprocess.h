// Running another program to its end.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace onnxq {

/// Runs `words` without a shell or standard input, with all that it prints going to `log`. Returns
/// whether it succeeded, and throws if it cannot start. If `poll` throws, the program is killed.
bool run_program(std::vector<std::string> words, const std::filesystem::path& log,
                 const std::function<void()>& poll);

}  // namespace onnxq

#pragma once

#include <filesystem>
#include <string_view>

namespace onnxq {

std::string_view version();

/// Ends the child processes of every running job, removes its unfinished files and stops the jobs
/// from making or committing more. For a program that is about to exit on a signal; call it from a
/// thread, not a handler.
void abandon_temporaries();

/// Whether `path` is the file that a descriptor of this process refers to. A program that lets
/// onnxq write to its standard output must print nothing else there.
bool is_open_as(const std::filesystem::path& path, int descriptor);

}  // namespace onnxq

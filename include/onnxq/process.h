#pragma once

#include <string_view>

namespace onnxq {

std::string_view version();

/// Removes the unfinished files of every running job and stops the jobs from making or committing
/// more. For a program that is about to exit on a signal; call it from a thread, not a handler.
void abandon_temporaries();

}  // namespace onnxq

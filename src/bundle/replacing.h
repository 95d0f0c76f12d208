// The files that onnxq names itself, in an output folder or beside a model, must not take the place
// of anything that the user would miss. A file that a flag names is the user's to replace.
#pragma once

#include <filesystem>

namespace onnxq {

/// Whether a file is at `target` that does not hold the bytes of `source`.
bool holds_other_bytes(const std::filesystem::path& target, const std::filesystem::path& source);

/// Each throws a `UsageError` unless `target` is missing, is a copy of `source`, or is a model that
/// onnxq wrote.
void require_replaceable_copy(const std::filesystem::path& target,
                              const std::filesystem::path& source);
void require_replaceable_model(const std::filesystem::path& target,
                               const std::filesystem::path& source);

/// Throws a `UsageError` if there is a file `data`, which is to hold external data of `model`, and
/// the model that is there now does not use it.
void require_replaceable_data(const std::filesystem::path& data,
                              const std::filesystem::path& model);

}  // namespace onnxq

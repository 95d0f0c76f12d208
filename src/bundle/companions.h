// The files that a model's consumer needs beside it. An output folder is often uploaded, so only
// files that are known by name are copied.
#pragma once

#include <filesystem>
#include <vector>

#include "onnxq/monitor.h"

namespace onnxq {

struct Companion {
  std::filesystem::path source;
  std::filesystem::path name;  ///< Relative to the output folder.
};

/// The settings, tokenizer files, model card and licences in `folder`. If that is the `onnx/` of a
/// model's repository, those above it too.
std::vector<Companion> list_companions(const std::filesystem::path& folder);

/// Whether a file of this name, relative to a model's folder, is one of those.
bool is_companion(const std::filesystem::path& name);

/// A model card or a licence: no program needs it to load the model.
bool is_for_people(const std::filesystem::path& name);

/// Names the files that are copied, and the others in `folder`, weights aside, that are not.
void describe_companions(const std::filesystem::path& folder, const std::vector<Companion>& copied,
                         const Monitor& monitor);

}  // namespace onnxq

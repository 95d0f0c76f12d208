// External data as Hugging Face's loaders fetch it: `NAME.onnx_data`, `NAME.onnx_data_1` and so on.
// transformers.js fetches as many of those as config.json declares.
#pragma once

#include <map>

#include "graph/io.h"
#include "onnxq/bundle.h"

namespace onnxq {

/// For the file `name`, which is made from `source` for the same loader, or for that of `bundle`.
DataLayout data_layout_for(const std::filesystem::path& source, const std::filesystem::path& name,
                           std::optional<Bundle> bundle);

struct StoredModel {
  std::string base;  ///< The float model's name, without `.onnx`.
  size_t data_files = 0;
};

/// The text of `config`, changed only if it would make transformers.js misread these models, which
/// are keyed by their file names.
std::string config_for(const std::filesystem::path& config,
                       const std::map<std::string, StoredModel>& models);

/// Whether the two files differ at most in what `config_for` changes.
bool is_same_config(const std::filesystem::path& a, const std::filesystem::path& b);

}  // namespace onnxq

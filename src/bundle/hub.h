// A Hugging Face repository in the place of a model's folder.
#pragma once

#include "bundle/model_folder.h"
#include "onnxq/monitor.h"

namespace onnxq {

/// Whether `model` reads as "owner/name" or "owner/name@revision", and not as a local path, even a
/// mistyped one: nothing here has the name of the owner, and it does not end as a model file does.
bool is_hub_id(const std::filesystem::path& model);

/// Downloads the float models and their settings to the Hub's cache, by `huggingface_hub` in
/// `python`, which may be empty for the default.
ModelSet fetch_from_hub(const std::string& id, const std::filesystem::path& python,
                        const Monitor& monitor);

}  // namespace onnxq

// A decoder as onnxruntime-genai runs it best.
#pragma once

#include "graph/model.h"

namespace onnxq {

constexpr const char* kGenaiConfig = "genai_config.json";

/// Throws unless that library can feed the model, and the settings beside it say what it must know.
void require_genai_decoder(const Model& model);

/// The builder gives a layer with a window a cache of fixed size, which no sample can be run with.
/// The first makes those caches grow as others do, which changes no result, and returns the user's
/// names of the nodes. The second makes them as they were.
NameSet open_window_caches(Model& model);
void close_window_caches(Model& model, const NameSet& nodes);

/// The float model with logits for each sequence's last token only, so that a prompt does not pay
/// for the others. It is unchanged if its last layer cannot be found.
Model with_last_logits(Model model);

/// Drops the inputs that nothing reads any more, and gives a cache the type that it is computed in,
/// so that it can be written in place.
void trim_ports(Model& model);

/// The text of genai_config.json for `written`, which is `name` in its folder. The other settings
/// lie beside `source`.
std::string genai_config(const Model& written, const std::filesystem::path& name,
                         const std::filesystem::path& source);

/// Such a text, for a model that runs on `provider`, such as "cuda".
std::string on_genai_provider(const std::string& config, std::string_view provider);

}  // namespace onnxq

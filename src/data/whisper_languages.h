// Whisper's languages, which a model's settings name by code, by token or in English.
#pragma once

#include <string>

namespace onnxq {

/// "<|de|>" for "de", "<|de|>" and "German".
std::string whisper_language_token(std::string_view language);

}  // namespace onnxq

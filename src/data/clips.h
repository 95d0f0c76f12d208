// Samples made from audio files.
#pragma once

#include "data/reader.h"

namespace onnxq {

constexpr const char* kAudioConfig = "preprocessor_config.json";
constexpr const char* kProcessorConfig = "processor_config.json";

/// One sample a clip, decoded when it is loaded. `place` is what the user gave.
Reader read_clips(std::vector<std::filesystem::path> files, const std::filesystem::path& place,
                  const SampleOptions& options, const InputSpecs& inputs,
                  const std::filesystem::path& model, const Monitor& monitor);

}  // namespace onnxq

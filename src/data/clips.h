// Samples made from audio files.
#pragma once

#include "data/reader.h"

namespace onnxq {

constexpr const char* kAudioConfig = "preprocessor_config.json";
constexpr const char* kProcessorConfig = "processor_config.json";
/// An input of this name gets the clip as it is, at 16 kHz, for features that no such file names.
constexpr const char* kBareWaveform = "bare waveform";

/// One sample a clip, decoded when it is loaded. `place` is what the user gave.
Reader read_clips(std::vector<std::filesystem::path> files, const std::filesystem::path& place,
                  const SampleOptions& options, const InputSpecs& inputs,
                  const std::filesystem::path& model, const Monitor& monitor);

}  // namespace onnxq

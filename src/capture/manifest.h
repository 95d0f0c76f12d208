// The list of a program's models. A recording has one, and so has what `quantize` makes of it.
#pragma once

#include "onnxq/capture.h"

namespace onnxq {

constexpr const char* kRecordingManifest = "capture.json";
/// Here each model's `file` is the one that replaces it.
constexpr const char* kReplacementManifest = "replacements.json";
/// In each model's folder of a recording.
constexpr const char* kRecordedSamples = "samples";

/// Reads what `to_json` wrote.
CaptureReport read_manifest(const std::filesystem::path& file);

/// Whether the file is there and is one, of any version.
bool is_manifest(const std::filesystem::path& file);

}  // namespace onnxq

// Whisper's log-mel spectrogram.
#pragma once

#include <span>

#include "core/tensor.h"

namespace onnxq {

struct MelOptions {
  int bands = 80;
  int window = 400;
  int hop = 160;
};

/// float32 [1, bands, wave.size() / hop]. The wave must be longer than the window.
Tensor log_mel(std::span<const float> wave, int rate, const MelOptions& options);

}  // namespace onnxq

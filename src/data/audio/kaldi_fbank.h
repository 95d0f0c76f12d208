// Kaldi's log-mel filter bank, with the settings that icefall trains with and sherpa-onnx uses.
#pragma once

#include <span>

#include "core/tensor.h"

namespace onnxq {

constexpr int kKaldiRate = 16'000;

/// float32 [1, frames, bands], with a frame for each 10 ms of a wave from -1 to 1.
Tensor kaldi_fbank(std::span<const float> wave, int bands);

}  // namespace onnxq

// An encoder-decoder as its user runs it: the encoder, and then one token after another.
#pragma once

#include "onnxq/quantize.h"

namespace onnxq {

/// Runs the models beside `float_encoder`, and those beside `quantized_encoder`, on some of the
/// samples in `options`. Nothing if there is no decoder, or no sample that the encoder takes.
std::optional<WholeRun> compare_whole_runs(const std::filesystem::path& float_encoder,
                                           const std::filesystem::path& quantized_encoder,
                                           const QuantizeOptions& options, const Monitor& monitor);

}  // namespace onnxq

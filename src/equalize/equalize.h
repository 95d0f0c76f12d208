// Channel equalization: activations lose their precision because the channels of one tensor differ
// in range, so each channel is divided by a factor that the weights around it make up for.
#pragma once

#include "calibrate/statistics.h"
#include "equalize/channel_ties.h"
#include "onnxq/samples.h"
#include "runtime/runtime.h"

namespace onnxq {

/// The value of each factor of `ties`. A group of tensors gets factors other than 1 only if they
/// lower the noise predicted for the layers that read it, and by more if they cost time.
std::vector<float> choose_factors(const Model& model, const ChannelTies& ties,
                                  const Statistics& statistics, int threads);

/// The factors for layers with a scale for each block of weights. An input that is often large gets
/// larger weights, which then take finer steps than their block's others (AWQ, Lin et al., 2024).
std::vector<float> choose_block_factors(const Runtime& runtime, const Model& model,
                                        const ChannelTies& ties, const SampleSource& samples);

/// What to do with a Relu6, whose ceiling should rise for a channel that is scaled up.
enum class Ceilings {
  /// Leave it. It then cuts only beyond the calibrated range, as quantization will anyway.
  shared,
  /// Give each channel its own, which keeps the function on any input but has no integer kernel.
  exact,
};

/// `ties` must be those of `model`. Each scaled tensor gets a new name and an origin.
Model apply_factors(const Model& model, const ChannelTies& ties, std::span<const float> factors,
                    Ceilings ceilings);

}  // namespace onnxq

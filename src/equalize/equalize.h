// Channel equalization: activations lose their precision because the channels of one tensor differ
// in range, so each channel is divided by a factor that the weights around it make up for.
#pragma once

#include "calibrate/statistics.h"
#include "equalize/channel_ties.h"
#include "onnxq/samples.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Factors for a group of tensors that share them, directly or through others.
struct FactorProposal {
  std::vector<const TiedTensor*> tensors;
  std::unordered_map<size_t, double> factors;  ///< By their number in the ties.
  double noise_left = 1;  ///< The share that is predicted, in the layers that read the tensors.
};

/// One for each group whose noise they would lower. `highest_code` is that of a weight in a
/// product.
std::vector<FactorProposal> propose_factors(const Model& model, const ChannelTies& ties,
                                            const Statistics& statistics, double highest_code,
                                            int threads);

/// The value of each factor of `ties`: 1, unless one of the `accepted` gives it.
std::vector<float> factors_of(const ChannelTies& ties, std::span<const FactorProposal> accepted);

/// The statistics with the channels that were quiet widened, to `share` of the range that their
/// layer's weights would give a typical channel. Samples of a few classes leave many channels quiet
/// that others excite, while a channel that is quiet by its weights always is.
Statistics with_headroom(const Model& model, const ChannelTies& ties, Statistics statistics,
                         double share);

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

// Where the error at a model's outputs comes from.
#pragma once

#include "fit/draft.h"
#include "onnxq/samples.h"

namespace onnxq {

/// Shares of the error, which add up to 1.
struct Noise {
  NameMap<double> activations;  ///< By `rounded_as`.
  NameMap<double> weights;      ///< By node name.
};

/// For each tensor that exists as codes, the one where its values were rounded. Moving codes, or
/// reading them with another scale, rounds nothing.
NameMap<std::string> rounded_as(const Draft& draft);

/// Activations only, in a number of runs that hardly grows with the model's depth. `model` is the
/// float model that `draft` was planned from.
Noise find_hot_spots(const Runtime& runtime, const Model& model, const Draft& draft,
                     const SampleSource& samples);

/// Every activation and weight by itself.
Noise measure_noise(const Runtime& runtime, const Model& model, const Draft& draft,
                    const SampleSource& samples);

}  // namespace onnxq

// The effect that each piece of a quantization has, by itself, on a model's outputs.
#pragma once

#include "graph/model.h"
#include "numerics/encoding.h"
#include "onnxq/samples.h"
#include "runtime/runtime.h"

namespace onnxq {

/// Changes to a float model that are switched on together.
struct Disturbance {
  /// Tensors to round and clip as a Q/DQ pair would. An encoding may have an axis.
  std::vector<std::pair<std::string, Encoding>> activations;
  /// By node name, other float values for the node's weight. They are made each time that they
  /// are tried, on several threads at once.
  std::vector<std::pair<std::string, std::function<Tensor()>>> weights;
};

/// For each disturbance, noise over signal (as powers) in the worst of the model's judged outputs.
/// `model` is a prepared one. Tensors and nodes inside subgraphs are left undisturbed.
///
/// Of more than 16, the noisiest tenth (at least 5) are measured on every sample, and the others
/// are estimated from one sample each: about 1 + samples / 6 runs per disturbance.
std::vector<double> measure_sensitivity(const Runtime& runtime, const Model& model,
                                        std::span<const Disturbance> disturbances,
                                        const SampleSource& samples);

}  // namespace onnxq

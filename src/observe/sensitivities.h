// How much noise in each tensor and weight reaches the model's outputs, from one backward pass a
// sample. With g the gradient of a random projection of the outputs, small independent errors e add
// the sum of g^2 e^2 to the outputs' noise. So one measurement prices every encoding.
#pragma once

#include "compute/device.h"
#include "graph/layer.h"
#include "numerics/encoding.h"
#include "onnxq/samples.h"
#include "onnxq/task.h"

namespace onnxq {

/// The sums of g^2 over a tensor's elements, by the leading bits of their values.
struct TensorSensitivity {
  std::map<uint16_t, double> by_value;

  /// What rounding and clipping it adds.
  double noise(const Encoding& encoding) const;
};

struct NodeSensitivity {
  /// The noise if the node's output had as much noise as signal.
  double relative = 0;
  /// The rest is for a layer. The sums of g^2 for each output channel.
  Eigen::ArrayXd outputs;
  /// The sums of each input channel's values and squares, in which a position counts by its g^2.
  Eigen::ArrayXd input_sums;
  Eigen::ArrayXd input_squares;
  double positions = 0;
  /// The noise from rounding its input to 8 bits as it runs: with one range, or with a scale for
  /// each row or block.
  double input_by_run = 0;
  double input_by_row = 0;
  double input_by_block = 0;

  /// What rounding a layer's weight to the nearest codes adds. Fitting cancels the share that is
  /// due to the inputs' means, which `without_means` leaves out.
  double noise(const Layer& layer, const Encoding& encoding, bool without_means) const;
  /// The same for any other weight that the node reads.
  double noise(const Tensor& weight, const Encoding& encoding) const;
};

/// For a typical sample. What no sample reached is absent.
struct Sensitivities {
  NameMap<TensorSensitivity> tensors;
  NameMap<NodeSensitivity> nodes;  ///< By name, for those that hold weights.
};

/// `tensors` are the activations that may get an encoding.
Sensitivities measure_sensitivities(const Runtime& runtime, const Device& device,
                                    const Model& model, const NameSet& tensors, TaskName task,
                                    const SampleSource& samples);

}  // namespace onnxq

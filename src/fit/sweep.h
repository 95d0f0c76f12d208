// One pass in graph order that fits every layer's weights and bias to samples. It carries the float
// and the quantized activations, so that each layer also makes up for the errors before it.
#pragma once

#include "compute/device.h"
#include "onnxq/samples.h"
#include "plan/plan.h"
#include "policy/policy.h"

namespace onnxq {

/// Whether `fit_layers` would change anything.
bool can_be_fitted(const Model& model, const Plan& plan);

/// Gives `plan`, which was made for `model`, its codes and biases. `samples` are all used.
void fit_layers(const Runtime& runtime, const Device& device, const Model& model,
                const SampleSource& samples, const FitEffort& effort, Plan& plan);

}  // namespace onnxq

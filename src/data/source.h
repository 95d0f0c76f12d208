// The one way in for samples: any supported input, fitted to a model.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "onnxq/monitor.h"
#include "onnxq/samples.h"

namespace onnxq {

/// What a model takes at one input.
struct InputSpec {
  std::string name;
  DataType type = DataType::undefined;
  std::optional<Shape> shape;  ///< Negative sizes are free.
  bool has_default = false;    ///< A sample may leave it out.
};

/// Opens `input`, which must not be empty. There is at least one sample, and each that is loaded
/// names the model's inputs and has their types and shapes, or throws an error that names it.
/// Without `inputs`, samples are passed on as they are stored.
Samples open_samples(const SampleInput& input, const SampleOptions& options,
                     std::span<const InputSpec> inputs, const Monitor& monitor);

}  // namespace onnxq

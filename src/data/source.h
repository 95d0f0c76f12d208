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
/// Without `inputs`, samples are passed on as they are stored. Text and audio are prepared as the
/// settings beside the file `model` say.
Samples open_samples(const SampleInput& input, const SampleOptions& options,
                     std::span<const InputSpec> inputs, const Monitor& monitor,
                     const std::filesystem::path& model = {});

/// The same, but samples may leave out masks, positions, token types and empty caches.
Samples open_filled_samples(const SampleInput& input, const SampleOptions& options,
                            const std::vector<InputSpec>& inputs, const Monitor& monitor,
                            const std::filesystem::path& model);

}  // namespace onnxq

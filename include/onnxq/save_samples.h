#pragma once

#include <filesystem>

#include "onnxq/monitor.h"
#include "onnxq/runtime.h"
#include "onnxq/samples.h"

namespace onnxq {

struct SaveSamplesOptions {
  std::filesystem::path model;  ///< Without one, tensors keep the type and shape they have.
  SampleOptions samples;
  RuntimeOptions runtime;
};

void declare_options(SaveSamplesOptions& options, auto&& declare) {
  declare(options.model, Option{"model", "MODEL", "Fit the samples to this model's inputs", 'm'});
  declare_options(options.samples, declare);
  declare_options(options.runtime, declare);
}

/// Writes what a model would be fed to a new or empty `folder`: a .npy file for each sample, or
/// .npz if there are several inputs. Returns how many. If this throws, none has been written.
size_t save_samples(const SampleInput& input, const std::filesystem::path& folder,
                    SaveSamplesOptions options, const Monitor& monitor = {});

}  // namespace onnxq

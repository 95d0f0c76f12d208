#pragma once

#include <filesystem>

#include "onnxq/monitor.h"
#include "onnxq/runtime.h"
#include "onnxq/samples.h"
#include "onnxq/verification.h"

namespace onnxq {

/// The names are those of DNNLibrary's quant.py.
struct NnapiOptions {
  SampleInput image_dir;
  std::vector<std::string> dequantize_after;
  bool float_input = false;
  std::string quantize_after;
  size_t batch_size = 56;
  int num_workers = 1;
  bool no_verify = false;
  SampleOptions samples{.max_samples = 10'000};
  RuntimeOptions runtime;
};

void declare_options(NnapiOptions& options, auto&& declare) {
  declare(options.image_dir,
          Option{"image_dir", "DIR", "Images to calibrate on, read recursively"});
  declare(options.dequantize_after,
          Option{"dequantize_after", "TENSOR,...", "Return to float after these tensors"});
  declare(options.float_input, Option{"float_input", "", "The model's input stays float"});
  declare(options.quantize_after, Option{"quantize_after", "TENSOR",
                                         "With --float_input: stay in float up to this tensor"});
  declare(options.batch_size,
          Option{"batch_size", "N", "Images a run, unless the model fixes that"});
  declare(options.num_workers, Option{"num_workers", "N", "Batches to run at once"});
  declare(options.no_verify, Option{"no-verify", "", "Do not measure the result"});
  declare_options(options.samples, declare);
  declare_options(options.runtime, declare);
}

struct NnapiReport {
  std::filesystem::path table;
  std::filesystem::path model;
  size_t batches = 0;
  size_t quantized_nodes = 0;
  size_t float_nodes = 0;
  /// Of the equivalent QDQ model, since the written one does not run as ONNX.
  std::optional<Verification> verification;
  std::vector<std::string> warnings;
};

/// Writes the scales for onnx2daq to `table`, and `quant-NAME` with uint8 weights beside `model`.
/// If this throws, no file has been written or changed.
NnapiReport nnapi(const std::filesystem::path& model, const std::filesystem::path& table,
                  const NnapiOptions& options, const Monitor& monitor = {});

std::string to_text(const NnapiReport& report);

}  // namespace onnxq

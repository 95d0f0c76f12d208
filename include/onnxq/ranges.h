// The range of every tensor of a model, for tools that choose scales themselves.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "onnxq/method.h"
#include "onnxq/monitor.h"
#include "onnxq/runtime.h"
#include "onnxq/samples.h"

namespace onnxq {

struct RangeOptions {
  SampleInput calibration;
  SampleOptions samples;
  std::optional<Method> method;
  double percentile = kDefaultPercentile;
  bool average = false;
  RuntimeOptions runtime;
};

void declare_options(RangeOptions& options, auto&& declare) {
  declare(options.calibration, Option{"calibration", "DATA", "Samples to run", 'c'});
  declare(options.method, Option{"method", "NAME", "How to choose the ranges (default: minmax)"});
  declare(options.percentile, Option{"percentile", "P", "The percentage of values to keep"});
  declare(options.average, Option{"average", "", "Take the mean of the samples' minmax ranges"});
  declare_options(options.samples, declare);
  declare_options(options.runtime, declare);
}

/// The lowest and highest value, by tensor name.
using RangeTable = std::map<std::string, std::pair<float, float>>;

/// Covers each float32 input and computed tensor of the model as it is. Every range holds zero.
/// A tensor with mask values, such as -3.4e38, is left out: it cannot be quantized.
RangeTable tensor_ranges(const std::filesystem::path& model, RangeOptions options,
                         const Monitor& monitor = {});

/// Writes the files of `CalibrateOptions::tensorrt` to `folder`, all of them or none.
void write_tensorrt_tables(const RangeTable& ranges, const std::filesystem::path& folder);

}  // namespace onnxq

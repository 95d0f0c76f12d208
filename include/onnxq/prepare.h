// The float model as it is just before it is quantized.
#pragma once

#include <filesystem>

#include "onnxq/monitor.h"
#include "onnxq/runtime.h"

namespace onnxq {

struct PrepareOptions {
  bool for_every_operator = false;
  RuntimeOptions runtime;
};

void declare_options(PrepareOptions& options, auto&& declare) {
  declare(
      options.for_every_operator,
      Option{"for-every-operator", "", "Also make one operator of each GELU and normalization"});
  declare_options(options.runtime, declare);
}

/// Writes a float model with the same function, its constants and BatchNormalizations folded.
/// `quantize` does this by itself.
void prepare_model(const std::filesystem::path& model, const std::filesystem::path& output,
                   const PrepareOptions& options = {}, const Monitor& monitor = {});

}  // namespace onnxq

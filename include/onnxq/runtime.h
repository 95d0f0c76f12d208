#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "onnxq/option.h"

namespace onnxq {

/// Where and how models run. Shared by every command.
struct RuntimeOptions {
  std::optional<int> threads;
  std::filesystem::path runtime;
  std::string provider = "cpu";
  std::vector<std::filesystem::path> custom_ops;
};

void declare_options(RuntimeOptions& options, auto&& declare) {
  declare(options.threads,
          Option{"threads", "N",
                 "Samples to run at once (default: as the CPU and memory limits allow)"});
  declare(
      options.runtime,
      Option{"runtime", "LIB",
             "The ONNX Runtime library to load (default: $ONNXQ_RUNTIME, else the bundled one)"});
  declare(options.provider, Option{"provider", "NAME", "The execution provider, such as cuda"});
  declare(options.custom_ops,
          Option{"custom-ops", "LIB", "A library of custom operators; repeatable"});
}

}  // namespace onnxq

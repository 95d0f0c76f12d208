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
  std::filesystem::path provider_library;
  std::vector<std::string> provider_option;
};

void declare_options(RuntimeOptions& options, auto&& declare) {
  declare(options.threads,
          Option{"threads", "N",
                 "Samples to run at once (default: as the CPU and memory limits allow)"});
  declare(
      options.runtime,
      Option{"runtime", "LIB",
             "The ONNX Runtime library to load (default: $ONNXQ_RUNTIME, else the bundled one)"});
  declare(options.provider,
          Option{"provider", "NAME", "The execution provider, such as cuda or qnn"});
  declare(options.provider_library,
          Option{"provider-library", "LIB",
                 "The provider's plugin (default: its package beside ONNX Runtime's)"});
  declare(options.provider_option,
          Option{"provider-option", "KEY=VALUE", "A setting for the provider; repeatable"});
  declare(options.custom_ops,
          Option{"custom-ops", "LIB", "A library of custom operators; repeatable"});
}

}  // namespace onnxq

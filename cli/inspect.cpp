#include "commands.h"
#include "onnxq/folders.h"

namespace onnxq::cli {

Command inspect_command() {
  const auto model = std::make_shared<std::filesystem::path>();
  const auto options = std::make_shared<InspectOptions>();
  return {
      .name = "inspect",
      .summary = "Show a model's size, its integer and float kernels, and where the time goes",
      .examples = "  onnxq inspect int8.onnx\n  onnxq inspect int8.onnx -c samples/",
      .flags = with_options(
          {positional(make_flag(*model, {"MODEL", "FILE", "Any ONNX model, or a folder of them"}))},
          *options),
      .run =
          [=](const Monitor& monitor) {
            return to_text(inspect_models(*model, *options, monitor));
          },
  };
}

}  // namespace onnxq::cli

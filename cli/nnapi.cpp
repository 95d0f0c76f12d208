#include "onnxq/nnapi.h"

#include "commands.h"

namespace onnxq::cli {

Command nnapi_command() {
  const auto model = std::make_shared<std::filesystem::path>();
  const auto table = std::make_shared<std::filesystem::path>();
  const auto options = std::make_shared<NnapiOptions>();
  return {
      .name = "nnapi",
      .summary = "Write a table and a uint8 model for DNNLibrary's onnx2daq",
      .examples =
          "  onnxq nnapi mobilenet.onnx table.txt --image_dir photos/\n"
          "  onnxq nnapi mobilenet.onnx table.txt --image_dir photos/ --dequantize_after pool",
      .flags =
          with_options({positional(make_flag(*model, {"MODEL", "FILE", "The float ONNX model"})),
                        positional(make_flag(
                            *table, output_option("TABLE", "FILE", "Where to write the table")))},
                       *options),
      .run =
          [=](const Monitor& monitor) { return to_text(nnapi(*model, *table, *options, monitor)); },
  };
}

}  // namespace onnxq::cli

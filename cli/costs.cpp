#include "onnxq/costs.h"

#include "commands.h"

namespace onnxq::cli {

Command costs_command() {
  struct Arguments {
    std::filesystem::path output;
    CostOptions options;
  };
  const auto arguments = std::make_shared<Arguments>();
  const auto run = [arguments](const Monitor& monitor) {
    return to_text(measure_costs(arguments->output, arguments->options, monitor));
  };
  return {
      .name = "costs",
      .summary = "Time this device's kernels, for `quantize --costs`",
      .examples =
          "  onnxq costs -o board.json\n"
          "  onnxq quantize model.onnx -c samples/ --target ort-arm --costs board.json -o "
          "int8.onnx\n"
          "  onnxq costs --provider openvino -o xeon.json",
      .flags = with_options(
          {required(make_flag(arguments->output,
                              output_option("output", "FILE", "Where to write the costs", 'o')))},
          arguments->options),
      .run = run};
}

}  // namespace onnxq::cli

#include "onnxq/calibrate.h"

#include "commands.h"

namespace onnxq::cli {

Command calibrate_command() {
  struct Arguments {
    std::filesystem::path model;
    std::filesystem::path output;
    CalibrateOptions options;
  };
  const auto arguments = std::make_shared<Arguments>();
  const auto run = [arguments](const Monitor& monitor) {
    const auto& [model, output, options] = *arguments;
    return to_text(calibrate(model, output, options, monitor));
  };
  return {.name = "calibrate",
          .summary = "Save a model's statistics, to quantize from later or elsewhere",
          .examples =
              "  onnxq calibrate model.onnx -c site_a/ -o a.stats\n"
              "  onnxq quantize model.onnx --stats a.stats,b.stats --effort plain -o int8.onnx\n"
              "  onnxq calibrate model.onnx -c samples/ -o model.stats --tensorrt tables/",
          .flags = with_options(
              {positional(make_flag(arguments->model, {"MODEL", "FILE", "The float ONNX model"})),
               required(make_flag(
                   arguments->output,
                   output_option("output", "FILE", "Where to write the statistics", 'o')))},
              arguments->options),
          .run = run};
}

}  // namespace onnxq::cli

#include "commands.h"
#include "onnxq/folders.h"

namespace onnxq::cli {

Command debug_command() {
  struct Arguments {
    std::filesystem::path float_model;
    std::filesystem::path qdq_model;
    DebugOptions options;
  };
  const auto given = std::make_shared<Arguments>();
  return {
      .name = "debug",
      .summary = "Show where a quantized model lost precision, and why",
      .examples =
          "  onnxq debug --float-model model.onnx --qdq-model int8.onnx --calib-data-dir samples/\n"
          "  onnxq debug --float-model model.onnx --qdq-model int8.onnx -c samples/ \\\n"
          "      --sensitivity --html-report report.html",
      .flags = with_options(
          {required(make_flag(given->float_model,
                              {"float-model", "FILE", "The original float model, or its folder"})),
           required(make_flag(given->qdq_model,
                              {"qdq-model", "FILE", "Its quantized form, from any tool"}))},
          given->options),
      .run =
          [given](const Monitor& monitor) {
            return to_text(
                debug_models(given->float_model, given->qdq_model, given->options, monitor),
                given->options.top);
          },
  };
}

}  // namespace onnxq::cli

#include "onnxq/quantize.h"

#include <algorithm>

#include "commands.h"
#include "onnxq/folders.h"

namespace onnxq::cli {

Command quantize_command() {
  struct Arguments {
    std::filesystem::path model;
    std::filesystem::path output;
    QuantizeOptions options;
  };
  const auto arguments = std::make_shared<Arguments>();
  Command command{
      .name = "quantize",
      .summary = "Turn a float model into a verified int8 model",
      .examples =
          "  onnxq quantize model.onnx -c samples/ -o int8.onnx\n"
          "  onnxq quantize smollm2/ -c text.txt --bundle genai -o out/\n"
          "  onnxq quantize Xenova/all-MiniLM-L6-v2 -c text.txt --bundle transformers.js -o out/",
      .flags = with_options(
          {positional(make_flag(
               arguments->model,
               {"MODEL", "FILE", "The float ONNX model, a folder of them, or a Hugging Face id"})),
           required(
               make_flag(arguments->output,
                         output_option("output", "FILE",
                                       "Where to write the quantized model, or the folder", 'o')))},
          arguments->options),
      .run =
          [arguments](const Monitor& monitor) {
            return to_text(
                quantize_models(arguments->model, arguments->output, arguments->options, monitor));
          },
  };
  // Naming the default format asks for it all the same, which the options alone cannot show.
  Flag& format = *std::ranges::find(
      command.flags, "format", [](const Flag& flag) { return std::string_view(flag.option.name); });
  format.set = [arguments, set = format.set](const std::string& value) {
    set(value);
    Preference& prefer = arguments->options.prefer;
    if (prefer == Preference::automatic) prefer = Preference::calibrated;
  };
  return command;
}

}  // namespace onnxq::cli

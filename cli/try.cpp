#include "commands.h"
#include "onnxq/capture.h"

namespace onnxq::cli {

Command try_command() {
  struct Arguments {
    std::filesystem::path models;
    TryOptions options;
  };
  const auto arguments = std::make_shared<Arguments>();
  const auto program = std::make_shared<Program>();
  const auto run = [arguments, program](const Monitor& monitor) {
    const TryReport report =
        try_models(arguments->models, program->words, arguments->options, monitor);
    program->ending = report.ending;
    program->owns_output = !arguments->options.compare;
    return to_text(report);
  };
  return {.name = "try",
          .summary = "Run a program on the quantized versions of its models",
          .examples =
              "  onnxq try out/ -- python app.py pages/\n"
              "  onnxq try out/ --compare -- python app.py pages/",
          .flags = with_options(
              {positional(make_flag(
                  arguments->models,
                  {"MODELS", "DIR", "What `onnxq quantize` made of the program's recording"}))},
              arguments->options),
          .run = run,
          .program = program};
}

}  // namespace onnxq::cli

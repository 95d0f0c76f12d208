#include "onnxq/capture.h"

#include "commands.h"

namespace onnxq::cli {

Command capture_command() {
  struct Arguments {
    std::filesystem::path output;
    CaptureOptions options;
  };
  const auto arguments = std::make_shared<Arguments>();
  const auto program = std::make_shared<Program>();
  const auto run = [arguments, program](const Monitor& monitor) {
    const CaptureReport report =
        capture(program->words, arguments->output, arguments->options, monitor);
    program->ending = report.ending;
    return to_text(report);
  };
  return {.name = "capture",
          .summary = "Run a program, and record its models and what it feeds them",
          .examples =
              "  onnxq capture -o seen/ -- python app.py pages/\n"
              "  onnxq quantize seen/ -o out/",
          .flags = with_options(
              {required(make_flag(arguments->output,
                                  output_option("output", "DIR", "A new or empty folder", 'o')))},
              arguments->options),
          .run = run,
          .program = program};
}

}  // namespace onnxq::cli

#include "commands.h"
#include "onnxq/save_samples.h"

namespace onnxq::cli {

Command samples_command() {
  struct Arguments {
    SampleInput data;
    std::filesystem::path output;
    SaveSamplesOptions options;
  };
  const auto arguments = std::make_shared<Arguments>();
  const auto run = [arguments](const Monitor& monitor) {
    const auto& [data, output, options] = *arguments;
    const size_t count = save_samples(data, output, options, monitor);
    return fmt::format("Wrote {} sample{} to {}\n", count, count == 1 ? "" : "s",
                       printable(output.string()));
  };
  return {.name = "samples",
          .summary = "Write what a model would be fed, as .npy or .npz files",
          .examples =
              "  onnxq samples photos/ --preprocess imagenet --max-samples 200 -o samples/\n"
              "  onnxq samples ids=a.jsonl,mask=b.jsonl --model model.onnx -o samples/",
          .flags = with_options(
              {positional(make_flag(arguments->data, {"DATA", "DATA", "Samples in any form"})),
               required(make_flag(arguments->output,
                                  output_option("output", "DIR", "A new or empty folder", 'o')))},
              arguments->options),
          .run = run};
}

}  // namespace onnxq::cli

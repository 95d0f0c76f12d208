#include "pipeline/paddle.h"

#include "core/files.h"
#include "core/text.h"
#include "pipeline/inputs.h"

namespace onnxq {
namespace fs = std::filesystem;

QuantizeReport quantize_paddle_folder(const fs::path& folder, const fs::path& output,
                                      QuantizeOptions options, const Monitor& monitor) {
  const fs::path model = resolve_model(folder, options.samples);
  if (lowercase(output.extension().string()) == ".onnx")
    return quantize(model, output, options, monitor);
  PendingFile config(output / kPaddleConfig);
  config.write(map_file(folder / kPaddleConfig).bytes);
  config.finish();
  QuantizeReport report = quantize(model, output / kPaddleModel, options, monitor);
  config.commit();
  return report;
}

}  // namespace onnxq

#include "measure/blame.h"

#include "core/text.h"
#include "graph/io.h"

namespace onnxq {

void assign_blame(const Runtime& runtime, const std::vector<std::filesystem::path>& models,
                  const RuntimeFailure& failure) {
  const std::optional<Sample>& sample = failure.cause().sample;
  for (const std::filesystem::path& path : models) {
    const Model model = load_model(path);
    std::optional<Session> session;
    try {
      session.emplace(runtime, model, SessionOptions{.file = path});
    } catch (const RuntimeFailure&) {
      // Reading mends some faults, such as repeated node names. Any other is reported from here.
      session.emplace(runtime, model);
    }
    try {
      if (sample) session->run(*sample);
    } catch (const InferenceError&) {
      throw Error(failure.what());
    }
  }
  fail_internal("ONNX Runtime {} {} your model, but not one that onnxq made from it: {}",
                runtime.version, sample ? "runs" : "loads", failure.cause().reason);
}

}  // namespace onnxq

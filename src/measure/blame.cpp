#include "measure/blame.h"

#include <utility>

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

void blame_provider(const Runtime& runtime, const Model& quantized, const RuntimeFailure& failure,
                    const std::vector<std::string>& doubts) {
  Runtime cpu = deployed(runtime);
  const std::string provider = std::exchange(cpu.provider, {});
  if (provider.empty()) return;
  const std::optional<Sample>& sample = failure.cause().sample;
  try {
    const Session session(cpu, quantized, {Optimization::none});
    if (sample) session.run(*sample);
  } catch (const RuntimeFailure&) {
    return;
  }
  std::string known;
  for (const std::string& doubt : doubts) known += doubt + "; ";
  fail(
      "{} cannot {} the quantized model, though the CPU can: {}; {}nothing was written; {}drop "
      "--provider to verify on the CPU",
      provider, sample ? "run" : "load", failure.cause().reason, known,
      doubts.empty() ? "" : "replace those nodes, or ");
}

}  // namespace onnxq

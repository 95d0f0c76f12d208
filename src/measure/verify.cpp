#include "measure/verify.h"

#include "graph/index.h"
#include "graph/io.h"
#include "measure/fused_kernels.h"
#include "measure/speed.h"

namespace onnxq {

std::vector<std::string> unchecked_among(std::vector<std::string> quantized_nodes,
                                         const Evaluation& evaluation) {
  NameSet left = evaluation.unchecked_nodes;
  std::erase_if(quantized_nodes, [&](const std::string& name) { return left.erase(name) == 0; });
  return quantized_nodes;
}

Verification verify(const Runtime& runtime, const VerificationInputs& inputs) {
  const Model& quantized = inputs.quantized;
  Verification result{.runtime_version = runtime.version, .samples = inputs.samples->size()};
  const Runtime device = deployed(runtime);
  result.simulated = device.integers != Integers::native;
  if (device.provider.empty() && device.integers != Integers::simulated) {
    const bool may_fuse = std::ranges::any_of(Index(quantized.graph).nodes(), [](const Node* node) {
      return node->op.ends_with("uantizeLinear");
    });
    try {
      result.kernels =
          count_kernels(quantized, may_fuse ? optimized_graph(device, quantized) : quantized);
    } catch (const ScratchError& error) {
      if (runtime.monitor.warning)
        runtime.monitor.warning(std::string("integer kernels were not counted: ") + error.what());
    }
  }

  std::vector<Sample> timed;
  const Model& shipped = inputs.shipped ? *inputs.shipped : quantized;
  const bool can_be_timed = !result.simulated && !is_emulated(runtime);
  {
    std::optional<Session> original;
    try {
      original = load_original(runtime, inputs.original);
    } catch (const RuntimeFailure&) {
      result.rewrites_unchecked = true;
    }
    const Evaluator evaluator(runtime, inputs.prepared, inputs.samples, inputs.task,
                              original ? Original{&inputs.original, &*original} : Original());
    const Contestant contestant = evaluator.load(device, quantized);
    result.placement = contestant.as_shipped().placement(quantized);
    Evaluation evaluation = evaluator.evaluate(contestant, "verifying", inputs.own_state.get());
    result.unchecked_layers = unchecked_among(inputs.quantized_nodes, evaluation);
    result.outputs = std::move(evaluation.outputs);
    result.choices = std::move(evaluation.choices);
    result.task = std::move(evaluation.task);
    if (!original || !can_be_timed) return result;

    timed = samples_to_time(inputs.original, *original, *inputs.samples);
    if (!is_huge(inputs.original)) {
      const Session ours = inputs.shipped ? Session(device, shipped) : contestant.as_shipped();
      if (deploys_on_gpu(runtime)) original.emplace(device, inputs.original);
      record_speeds(inputs.original, timed, time_together(device, {*original, ours}, timed),
                    result);
      return result;
    }
  }
  // A huge model was loaded without optimizations, so that session's time would mislead.
  try {
    record_speeds(inputs.original, timed, time_apart(device, inputs.original, shipped, timed),
                  result);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Its pieces pass something other than tensors. The report says that it was not timed.
  }
  return result;
}

}  // namespace onnxq

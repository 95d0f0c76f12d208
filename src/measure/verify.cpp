#include "measure/verify.h"

#include "graph/index.h"
#include "graph/io.h"
#include "measure/fused_kernels.h"
#include "measure/speed.h"

namespace onnxq {
namespace {

/// On x86, Qualcomm's library is an emulator: it gives the NPU's numbers, but not its speed.
#if defined(__x86_64__) || defined(_M_X64)
constexpr bool kEmulatesNpus = true;
#else
constexpr bool kEmulatesNpus = false;
#endif

}  // namespace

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

  std::optional<Session> original;
  try {
    original = load_original(runtime, inputs.original);
  } catch (const RuntimeFailure&) {
    result.rewrites_unchecked = true;
  }
  const Evaluator evaluator(runtime, inputs.prepared, inputs.samples, inputs.task,
                            original ? Original{&inputs.original, &*original} : Original());
  const Contestant contestant = evaluator.load(device, quantized);
  result.placement = contestant.as_shipped().placement();
  Evaluation evaluation = evaluator.evaluate(contestant, "verifying", inputs.own_state.get());
  result.unchecked_layers = unchecked_among(inputs.quantized_nodes, evaluation);
  result.outputs = std::move(evaluation.outputs);
  result.choices = std::move(evaluation.choices);
  result.task = std::move(evaluation.task);

  // A huge model is loaded without optimizations, so its time would mislead.
  if (!original || is_huge(inputs.original) || result.simulated ||
      (kEmulatesNpus && !runtime.npu.empty()))
    return result;
  measure_speed(device, inputs.original, {*original, contestant.as_shipped()}, *inputs.samples,
                result);
  return result;
}

}  // namespace onnxq

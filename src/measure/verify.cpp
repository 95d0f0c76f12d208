#include "measure/verify.h"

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
  result.simulated = runtime.integers != Integers::native;
  if (runtime.provider.empty() && runtime.integers != Integers::simulated)
    result.kernels = count_kernels(quantized, optimized_graph(runtime, quantized));

  const Session original(runtime, inputs.original);
  const Evaluator evaluator(runtime, inputs.prepared, inputs.samples, inputs.task, original);
  const Contestant contestant = evaluator.load(quantized);
  Evaluation evaluation = evaluator.evaluate(contestant, "verifying", inputs.own_state.get());
  result.unchecked_layers = unchecked_among(inputs.quantized_nodes, evaluation);
  result.outputs = std::move(evaluation.outputs);
  result.choices = std::move(evaluation.choices);
  result.task = std::move(evaluation.task);

  if (result.simulated) return result;
  measure_speed(runtime, inputs.original, {original, contestant.as_shipped()}, *inputs.samples,
                result);
  return result;
}

}  // namespace onnxq

#include "request/float_type.h"

#include "calibrate/calibrate.h"
#include "calibrate/holdout.h"
#include "plan/half_tensors.h"
#include "policy/policy.h"

namespace onnxq {
namespace {

bool has_half_weights(const Model& model) {
  return std::ranges::any_of(model.constants, [](const auto& entry) {
    return entry.second.type == DataType::float16 && entry.second.rank() > 1;
  });
}

Statistics measure_every_tensor(const Runtime& runtime, const Model& model,
                                const SampleSource& samples) {
  std::vector<std::string> tensors;
  const auto add = [&](const std::string& name) {
    if (model.type_of(name).element == DataType::float32) tensors.push_back(name);
  };
  for (const Port& port : model.graph.inputs) add(port.name);
  for_each_node(model.graph, [&](const Node& node) { std::ranges::for_each(node.outputs, add); });
  return Calibrator(runtime, model, std::move(tensors)).run(samples, /*with_histograms=*/false);
}

}  // namespace

std::shared_ptr<const NameSet> choose_half_tensors(const Job& job, std::optional<FloatType> wanted,
                                                   const Scheme& scheme, const Model& original,
                                                   const Model& prepared, const Samples& samples) {
  const Target& target = scheme.target;
  const bool was_half = has_half_weights(original);
  if (scheme.form == Form::half) wanted = FloatType::float16;
  if (wanted ? wanted == FloatType::float32
             : !target.prefers_float16 && !(target.keeps_float16 && was_half))
    return nullptr;
  const auto with_kernels = [&](NameSet halves) {
    for_each_node(prepared.graph, [&](const Node& node) {
      if (std::ranges::contains(target.float32_operators, node.op))
        halves.erase(user_name(prepared, node.output()));
    });
    return std::make_shared<NameSet>(std::move(halves));
  };
  if (was_half) return with_kernels(half_tensors_as_in(original, prepared));
  if (!samples)
    job.note("without samples, a layer that overflows float16 cannot be found; give -c DATA");
  const Statistics measured =
      samples ? measure_every_tensor(job.runtime, prepared,
                                     *spread_of(samples, kPolicy.float16_samples))
              : Statistics();
  return with_kernels(find_half_tensors(prepared, scheme, measured));
}

}  // namespace onnxq

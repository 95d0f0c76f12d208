#include "calibrate/every_tensor.h"

#include "calibrate/calibrate.h"
#include "core/text.h"
#include "graph/schema.h"

namespace onnxq {
namespace {

Calibrator observe_every_tensor(const Runtime& runtime, Model model) {
  infer_types(model);
  std::vector<std::string> tensors;
  const auto add = [&](const std::string& name) {
    if (!name.empty() && model.type_of(name).element == DataType::float32) tensors.push_back(name);
  };
  for (const Port& port : model.graph.inputs) add(port.name);
  for_each_node(model.graph, [&](const Node& node) { std::ranges::for_each(node.outputs, add); });
  if (tensors.empty()) fail("the model has no float32 tensor to find the range of");
  return {runtime, model, tensors};
}

}  // namespace

std::map<std::string, Range> ranges_of_every_tensor(const Runtime& runtime, Model model,
                                                    const SampleSource& samples,
                                                    const RangeRule& rule, MaskedTensors masked) {
  Statistics statistics =
      observe_every_tensor(runtime, std::move(model)).run(samples, rule.needs_histograms());
  if (masked == MaskedTensors::left_out)
    std::erase_if(statistics, [](const auto& entry) { return entry.second.is_masked(); });
  const NameMap<Range> ranges = choose_ranges(std::move(statistics), rule, runtime.threads).ranges;
  return {ranges.begin(), ranges.end()};
}

std::map<std::string, Range> mean_ranges_of_every_tensor(const Runtime& runtime, Model model,
                                                         const SampleSource& samples) {
  return observe_every_tensor(runtime, std::move(model)).mean_ranges(samples);
}

}  // namespace onnxq
